"""The verification stage: match, estimate the relative pose, decide."""
