# One pod, because the history has one writer.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: driftline, namespace: driftline}
spec:
  replicas: 1
  serviceName: driftline
  selector:
    matchLabels: {app.kubernetes.io/name: driftline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftline}
    spec:
      serviceAccountName: driftline
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftline
          image: driftline
          ports: [{name: http, containerPort: 19470}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 60
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/driftline, readOnly: true}
            - {name: state, mountPath: /var/lib/driftline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: driftline}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata: {name: driftline, namespace: driftline}
spec:
  selector: {app.kubernetes.io/name: driftline}
  ports: [{name: http, port: 19470, targetPort: http}]
