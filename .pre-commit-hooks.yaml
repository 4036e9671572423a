- id: zchunkstore-validate
  name: Validate zchunkstore manifests
  entry: zchunkstore validate
  language: python
  files: \.zchunkstore$
