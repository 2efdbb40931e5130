"""One module for each line of `doctor`. Each exports `check(evidence) -> Result`."""
