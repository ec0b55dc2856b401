apiVersion: v1
kind: Namespace
metadata:
  name: quorate-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-manager
  namespace: quorate-system
