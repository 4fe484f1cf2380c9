apiVersion: apps/v1
kind: Deployment
metadata: {name: api, labels: {app: api}}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      serviceAccountName: api
      containers:
        - name: api
          image: registry.example/api:1.4
          args: [--fast]
          ports: [{containerPort: 8080}, {containerPort: 53, protocol: UDP}, {containerPort: 53}]
          env:
            - {name: MODE, value: live}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
          resources: {requests: {cpu: 0.5, memory: 2048Mi}}
          readinessProbe: {httpGet: {path: /ready, port: 8080}}
          volumeMounts: [{name: scratch, mountPath: /tmp}, {name: settings, mountPath: /etc/api}]
        - {name: proxy, image: registry.example/proxy}
      volumes: [{name: scratch, emptyDir: {}}, {name: settings, configMap: {name: api}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "postgres:16"}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {selector: {app: api}, ports: [{name: http, port: 80, targetPort: 8080}, {name: admin, port: 9000}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: legacy}
subsets: [{addresses: [{ip: 192.0.2.9}, {ip: 192.0.2.1}], ports: [{port: 5432}]}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: api}
data: {level: info, limits.json: '{"rate": 10, "burst": 20}'}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {url: CANARY-one}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: api}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [list, get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: api, namespace: web}, {kind: User, name: deploy}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: api}
spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: edge}}}]}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
  - name: policy.example.org
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: policy, namespace: web}}
    rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: inject}
webhooks:
  - {name: inject.example.org, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://inject.example.org"}}
---
apiVersion: example.org/v1
kind: Backup
metadata: {name: nightly}
spec: {schedule: "0 3 * * *"}
---
apiVersion: example.org/v1
kind: Tenant
metadata: {name: acme}
spec: {tier: gold}
