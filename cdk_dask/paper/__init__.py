"""The method of Sahbi (ImageCLEF 2013), training and scoring together.

`runs` lists the steps of the six runs, and `svms/` holds the fold SVMs on the intersection kernel `K0`.
`context_kernel` states the context-dependent kernel, on the `graphs` that `linking` joins. `context_terms`
adds it to the SVMs: through `landmarks` in runs 3 and 4, and on the views themselves in runs 5 and 6.
"""
