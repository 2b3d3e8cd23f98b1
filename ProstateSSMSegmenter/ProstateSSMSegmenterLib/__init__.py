"""Everything that touches the scene or Qt. Imports run one way: panel, logic, scene, engine."""
