"""The audit: queues, saving what people decide, and what that says about the filters."""
