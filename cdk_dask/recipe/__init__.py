"""The default recipe: the probability that an image shows a concept, learned from noisy tags.

`course` lists the steps. `text`, `embeddings`, `histograms` and `keywords` each fit and score one kind of
evidence, on folds that `families` draws. `calibrate` then fits the `calibration` that joins the scores, by
`tag_calibration` or `text_calibration`, and the `cutoffs` that turn probabilities into decisions.
"""
