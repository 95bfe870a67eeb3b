"""The steps that captures and studies are made of, and the one worker that runs them."""
