"""What every method stands on: checked minibatches, and solves on them."""
