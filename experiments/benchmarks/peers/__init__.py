"""sla_ray beside OpenEvolve, ShinkaEvolve and CORAL. docs/peers.md has the method."""
