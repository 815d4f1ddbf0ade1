"""The errors that a user can act on. The command line prints their message alone."""


class CdkError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(CdkError, ValueError):
    """A file, an array or a setting is wrong. The message names the file, the place and the cause."""


class StoreError(CdkError):
    """A store is missing, in use, unfinished, full or of an unknown format."""


class DamagedStoreError(StoreError):
    """A chunk of a store is lost or fails its checksum."""


class ClusterError(CdkError):
    """The cluster cannot be reached or cannot do the job."""
