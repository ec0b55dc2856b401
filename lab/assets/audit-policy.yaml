# Only Quorate's writes, so that counting lines tells how much it changes.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted, Panic]
rules:
  - level: Metadata
    users: ["system:serviceaccount:quorate-system:quorate-manager"]
    verbs: [create, update, patch, delete, deletecollection]
  - level: None
