"""Standard errors by resampling, and the intervals that follow from them."""
