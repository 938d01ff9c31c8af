"""An incremental encoder on one joint."""
