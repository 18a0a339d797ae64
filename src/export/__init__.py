"""The Python of `hawkeye export`: `survey` runs while exporting, and `runtime` is shipped."""
