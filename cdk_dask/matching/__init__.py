"""From tags to labels: concepts, their tree and forms, the match, and the tag graph's keywords."""

from cdk_dask.matching.concept import Concept
from cdk_dask.matching.matcher import Matcher
from cdk_dask.matching.tree import ConceptTree
from cdk_dask.matching.vocabulary import keywords

__all__ = ["Concept", "ConceptTree", "Matcher", "keywords"]
