apiVersion: v1
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      annotations: {deployment.kubernetes.io/revision: "4"}
      creationTimestamp: "2026-03-01T10:00:00Z"
      generation: 4
      labels: {app: api}
      name: api
      namespace: web
      resourceVersion: "9120"
      uid: 5d0c0000-0000-4000-8000-000000000001
    spec:
      progressDeadlineSeconds: 600
      replicas: 3
      revisionHistoryLimit: 10
      selector: {matchLabels: {app: api}}
      strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}, type: RollingUpdate}
      template:
        metadata: {creationTimestamp: null, labels: {app: api}}
        spec:
          containers:
            - args: [--fast]
              env:
                - {name: MODE, value: live}
                - {name: POD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
                - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {key: password, name: db}}}
              image: registry.example/api:1.4
              imagePullPolicy: IfNotPresent
              name: api
              ports: [{containerPort: 8080, protocol: TCP}, {containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]
              readinessProbe:
                failureThreshold: 3
                httpGet: {path: /ready, port: 8080, scheme: HTTP}
                periodSeconds: 10
                successThreshold: 1
                timeoutSeconds: 1
              resources: {requests: {cpu: 500m, memory: 2Gi}}
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: File
              volumeMounts: [{mountPath: /tmp, name: scratch}, {mountPath: /etc/api, name: settings}]
            - image: registry.example/proxy
              imagePullPolicy: Always
              name: proxy
              resources: {}
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: File
          dnsPolicy: ClusterFirst
          restartPolicy: Always
          schedulerName: default-scheduler
          securityContext: {}
          serviceAccount: api
          serviceAccountName: api
          terminationGracePeriodSeconds: 30
          volumes: [{emptyDir: {}, name: scratch}, {configMap: {defaultMode: 420, name: api}, name: settings}]
    status: {availableReplicas: 3, observedGeneration: 4, conditions: [{status: "True", type: Available}]}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: api-6c7f
      namespace: web
      ownerReferences: [{apiVersion: apps/v1, controller: true, kind: Deployment, name: api}]
    spec: {replicas: 3}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: web, generation: 1, uid: 5d0c0000-0000-4000-8000-000000000002}
    spec:
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
      podManagementPolicy: OrderedReady
      replicas: 1
      revisionHistoryLimit: 10
      selector: {matchLabels: {app: db}}
      serviceName: db
      template:
        metadata: {creationTimestamp: null, labels: {app: db}}
        spec:
          containers:
            - {image: "postgres:16", imagePullPolicy: IfNotPresent, name: db, resources: {}, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}
          dnsPolicy: ClusterFirst
          restartPolicy: Always
          schedulerName: default-scheduler
          securityContext: {}
          terminationGracePeriodSeconds: 30
      updateStrategy: {rollingUpdate: {partition: 0}, type: RollingUpdate}
      volumeClaimTemplates:
        - apiVersion: v1
          kind: PersistentVolumeClaim
          metadata: {creationTimestamp: null, name: data}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeMode: Filesystem}
          status: {phase: Pending}
    status: {replicas: 1}
  - apiVersion: v1
    kind: Service
    metadata: {name: api, namespace: web}
    spec:
      clusterIP: 192.0.2.40
      clusterIPs: [192.0.2.40]
      internalTrafficPolicy: Cluster
      ipFamilies: [IPv4]
      ipFamilyPolicy: SingleStack
      ports: [{name: http, port: 80, protocol: TCP, targetPort: 8080}, {name: admin, port: 9000, protocol: TCP, targetPort: 9000}]
      selector: {app: api}
      sessionAffinity: None
      type: ClusterIP
    status: {loadBalancer: {}}
  - apiVersion: v1
    kind: Endpoints
    metadata: {name: api, namespace: web, annotations: {endpoints.kubernetes.io/last-change-trigger-time: "2026-03-01T10:00:09Z"}}
    subsets: [{addresses: [{ip: 192.0.2.77, targetRef: {kind: Pod, name: api-6c7f-x}}], ports: [{name: http, port: 8080, protocol: TCP}]}]
  - apiVersion: v1
    kind: Endpoints
    metadata: {name: legacy, namespace: web}
    subsets: [{addresses: [{ip: 192.0.2.1}, {ip: 192.0.2.9}], ports: [{port: 5432, protocol: TCP}]}]
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: api, namespace: web}
    data: {level: info, limits.json: '{"burst":20,"rate":10}'}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: kube-root-ca.crt, namespace: web}
    data: {ca.crt: certificate}
  - apiVersion: v1
    kind: Secret
    metadata:
      annotations:
        kubectl.kubernetes.io/last-applied-configuration: |
          {"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{},"name":"db","namespace":"web"},"stringData":{"url":"CANARY-one"}}
      name: db
      namespace: web
    data: {url: Q0FOQVJZLW9uZQ==}
    type: Opaque
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: api, namespace: web}, secrets: [{name: api-token-x7k2p}]}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: web}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: reader, uid: 5d0c0000-0000-4000-8000-000000000003}
    rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: view, labels: {kubernetes.io/bootstrapping: rbac-defaults}}
    rules: []
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: reader, namespace: web}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
    subjects: [{kind: ServiceAccount, name: api, namespace: web}, {apiGroup: rbac.authorization.k8s.io, kind: User, name: deploy}]
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: api, namespace: web}
    spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: edge}}}]}], policyTypes: [Ingress]}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: policy, generation: 2}
    webhooks:
      - admissionReviewVersions: [v1]
        clientConfig: {caBundle: Y2VydGlmaWNhdGU=, service: {name: policy, namespace: web, port: 443}}
        failurePolicy: Fail
        matchPolicy: Equivalent
        name: policy.example.org
        namespaceSelector: {}
        objectSelector: {}
        rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments], scope: "*"}]
        sideEffects: None
        timeoutSeconds: 10
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: {name: inject}
    webhooks:
      - {admissionReviewVersions: [v1], clientConfig: {url: "https://inject.example.org"}, failurePolicy: Fail, matchPolicy: Equivalent, name: inject.example.org, namespaceSelector: {}, objectSelector: {}, reinvocationPolicy: Never, sideEffects: None, timeoutSeconds: 10}
  - apiVersion: example.org/v1
    kind: Backup
    metadata:
      name: nightly
      namespace: web
      managedFields:
        - {manager: kubectl, operation: Apply, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:schedule": {}}}}
        - {manager: backup-operator, operation: Update, subresource: status, fieldsV1: {"f:status": {"f:phase": {}}}}
    spec: {schedule: "0 3 * * *", retain: 7}
    status: {phase: Done}
  - apiVersion: example.org/v1
    kind: Tenant
    metadata:
      name: acme
      uid: 5d0c0000-0000-4000-8000-000000000004
      annotations:
        kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"example.org/v1","kind":"Tenant","metadata":{"name":"acme"},"spec":{"tier":"gold"}}'
      managedFields:
        - {manager: kubectl-client-side-apply, operation: Update, fieldsV1: {"f:spec": {".": {}, "f:tier": {}, "f:quota": {}}}}
    spec: {tier: gold, quota: 10}
kind: List
metadata: {resourceVersion: ""}
