"""From a goal and a device to the measurement for them: ``schedule`` and ``design_shadow``."""
