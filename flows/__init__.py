"""From survey files to a promoted model. `radiofix.flows.api` is the part for other programs to call."""
