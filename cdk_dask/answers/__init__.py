"""What people say about pictures: their answers, the questions to ask, the correction and the audit."""
