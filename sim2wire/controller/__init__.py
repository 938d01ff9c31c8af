"""The controller that is trained and exported: observation pipeline, actor and action pipeline."""
