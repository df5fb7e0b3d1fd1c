"""Methods that push the decision boundary away from the unlabeled rows."""
