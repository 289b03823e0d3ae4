# Library functions that range over a map, but whose result does not depend on the order.
decls:
  maps.Copy: false
  # Its map is read by key, or copied into another map.
  github.com/benbjohnson/immutable.NewMapOf: false
  # Workflow code must not read the clock or the environment through these either.
  time.Since: true
  time.Until: true
  os.Getenv: true
  os.LookupEnv: true
  math/rand/v2.globalRand: true
