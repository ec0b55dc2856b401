apiVersion: v1
kind: Service
metadata:
  name: quorate-metrics
  namespace: quorate-system
spec:
  selector:
    cluster.x-k8s.io/provider: control-plane-quorate
  ports:
    - name: https
      port: 8443
      targetPort: https
