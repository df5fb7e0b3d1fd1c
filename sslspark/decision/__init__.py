"""From a method's evidence to labels: class priors, novelty and abstention."""
