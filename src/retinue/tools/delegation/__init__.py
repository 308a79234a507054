"""The six tools as a model sees them. They only translate arguments; `core/delegation` decides."""
