- id: zchunkstore-validate
  name: Validate zchunkstore manifests
  entry: zchunkstore validate
  args: ["--"]  # a path may start with a dash
  language: python
  files: \.zchunkstore$
