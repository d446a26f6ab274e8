"""Commands for capsserve's maintainers. They are not installed."""
