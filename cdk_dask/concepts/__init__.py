"""From tags to labels: concepts, their forms, the match, and the tag graph's keywords."""

from cdk_dask.concepts.concept import Concept
from cdk_dask.concepts.matcher import Matcher
from cdk_dask.concepts.vocabulary import keywords

__all__ = ["Concept", "Matcher", "keywords"]
