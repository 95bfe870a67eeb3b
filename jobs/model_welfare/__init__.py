"""The file formats of github.com/almostrealism/model-welfare (Apache-2.0), turned into rungway's own."""
