# The job file. deploy/build_values_schema.py copies this into the Helm chart's schema.
# A `description` beside a pattern or a combination of keys completes the message "KEY must be ...".
$schema: http://json-schema.org/draft-07/schema#
type: object
additionalProperties: false
required: [inputs, concepts, outputs]
properties:
  inputs: {$ref: "#/definitions/inputs"}
  concepts: {$ref: "#/definitions/place"}
  recipe:  # schema.py adds every setting
    type: object
    additionalProperties: false
    properties:
      corrections:
        if: {type: array}
        then: {items: {$ref: "#/definitions/place"}}
        else: {$ref: "#/definitions/place"}
  outputs:
    type: object
    additionalProperties: false
    required: [directory]
    properties:
      directory: {$ref: "#/definitions/place"}
      format: {enum: [csv, parquet, parquet-parts, imageclef]}
      top: {$ref: "#/definitions/count"}
      keep_scores: {$ref: "#/definitions/count"}
      truth: {$ref: "#/definitions/place"}
      compare: {type: boolean}
  annotate:
    type: object
    propertyNames:
      not: {anyOf: [{not: {type: string}}, {pattern: "^$|[^A-Za-z0-9_-]"}]}
      description: a mapping whose names are text with only letters, digits, - and _
    additionalProperties:
      allOf: [{$ref: "#/definitions/inputs"}]
      not: {type: object, anyOf: [{required: [embed]}, {required: [views]}, {required: [regions]}]}
      description: given without embed, views and regions, which come from the model
  cluster:
    type: object
    additionalProperties: false
    dependencies:
      scheduler: {$ref: "#/definitions/alone"}
      scheduler_file: {$ref: "#/definitions/alone"}
      queue: {$ref: "#/definitions/alone"}
    properties:
      workers: {$ref: "#/definitions/count"}
      memory: {$ref: "#/definitions/size"}
      scheduler: {$ref: "#/definitions/place"}
      scheduler_file: {$ref: "#/definitions/place"}
      queue: {$ref: "#/definitions/queue"}

definitions:
  alone:
    maxProperties: 1
    description: just one of a scheduler, a scheduler_file, a queue, and local workers and memory
  count: {type: integer, minimum: 1}
  size:
    type: string
    pattern: ^[1-9][0-9]*(\.[0-9]+)? ?[MGT]i?B$
    description: a size such as 16GB or 16GiB
  line:
    type: string
    pattern: ^[^\n]+$
    description: one line of text
  lines: {type: array, items: {$ref: "#/definitions/line"}}
  place:
    type: string
    minLength: 1
    not: {type: string, pattern: '://.*[@?]|\x00'}
    description: a path, or a URL without credentials or a query (give credentials in the environment)
  inputs:
    type: object
    additionalProperties: false
    oneOf: [{required: [features]}, {required: [images]}, {required: [imageclef]}]
    description: a mapping with just one of features, images and imageclef
    dependencies:
      {imageclef: [split], split: [imageclef], ids: [features], embedded_by: [features], embed: [images],
       folder_tags: [images], views: [images], regions: [images]}
    properties:
      features:
        type: [object, array]
        minProperties: 1
        minItems: 1
        additionalProperties: {$ref: "#/definitions/place"}
        items: {$ref: "#/definitions/place"}
      ids: {$ref: "#/definitions/place"}
      tags: {$ref: "#/definitions/place"}
      captions: {$ref: "#/definitions/place"}
      embedded_by: {type: [string, object], minLength: 1, additionalProperties: {$ref: "#/definitions/line"}}
      images:
        type: [string, array]
        minItems: 1
        items: {$ref: "#/definitions/place"}
        if: {type: string}
        then: {$ref: "#/definitions/place"}
      folder_tags: {type: boolean}
      embed: {$ref: "#/definitions/line"}
      views: {$ref: "#/definitions/lines"}
      regions: {type: integer, minimum: 0, maximum: 64}
      imageclef: {$ref: "#/definitions/place"}
      split: {enum: [train, devel, test]}
  queue:
    type: object
    additionalProperties: false
    required: [system, jobs, cores, memory]
    not: {type: object, required: [host, interface]}
    description: given a host or an interface, not both
    properties:
      system: {enum: [slurm, pbs, sge, lsf]}
      jobs: {$ref: "#/definitions/count"}
      cores: {$ref: "#/definitions/count"}
      memory: {$ref: "#/definitions/size"}
      walltime:
        type: string
        pattern: ^[0-9]+:[0-5][0-9]:[0-5][0-9]$
        description: hours:minutes:seconds, such as 02:00:00
      partition: {$ref: "#/definitions/line"}
      account: {$ref: "#/definitions/line"}
      host: {$ref: "#/definitions/line"}
      interface: {$ref: "#/definitions/line"}
      python: {$ref: "#/definitions/line"}
      directives: {$ref: "#/definitions/lines"}
      prologue: {$ref: "#/definitions/lines"}
