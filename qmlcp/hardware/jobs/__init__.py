"""Running a plan as sampler jobs: splitting, submitting, journaling and collecting them."""
