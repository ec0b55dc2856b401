apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorate-manager
  namespace: quorate-system
spec:
  replicas: 2
  selector:
    matchLabels:
      cluster.x-k8s.io/provider: control-plane-quorate
  template:
    metadata:
      labels:
        cluster.x-k8s.io/provider: control-plane-quorate
    spec:
      serviceAccountName: quorate-manager
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        # clusterctl looks for a container of this name.
        - name: manager
          image: registry.invalid/quorate:v0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - manager
            - --leader-elect
            - --diagnostics-address=:8443 # variable CAPI_DIAGNOSTICS_ADDRESS
            - --insecure-diagnostics=false # variable CAPI_INSECURE_DIAGNOSTICS
            - --logging-format=text # variable QUORATE_LOGGING_FORMAT
          ports:
            - name: https
              containerPort: 8443
            - name: health
              containerPort: 9440
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          # No limits: the need grows with the fleet, and a manager that is killed for it heals nothing.
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        # ssh takes a bastion's keys only from files. They lie here during a login, and reach no disk.
        - name: scratch
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
      # Only a preference, so that a management cluster of one Node runs both.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    cluster.x-k8s.io/provider: control-plane-quorate
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
