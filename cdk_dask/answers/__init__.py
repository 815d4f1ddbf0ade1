"""What people say about pictures.

The `inbox` gathers new answers from the app's `log` and from `tables`. A model holds them as `answers`, and
learns a `correction` of its scores. `questions` chooses what to ask next. The `audit` only measures.
"""
