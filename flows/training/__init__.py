"""From a dataset to a registered version, through the gate, to the champion."""
