"""`rungway import`: datasets in the release format of github.com/almostrealism/model-welfare (Apache-2.0)."""
