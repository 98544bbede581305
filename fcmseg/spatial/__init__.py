"""Arrays on a grid."""
