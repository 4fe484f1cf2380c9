# Kinds and fields that real/manifests.yaml lacks, for a real server to fill in.
apiVersion: v1
kind: Namespace
metadata: {name: more}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: more}
imagePullSecrets: [{name: pull}]
---
apiVersion: v1
kind: Secret
metadata: {name: app-token, namespace: more, annotations: {kubernetes.io/service-account.name: app}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ConfigMap
metadata: {name: flags, namespace: more, labels: {empty: ""}}
immutable: off
data: {zero: "0", empty: "", octal: "0400", script: "#!/bin/sh\necho y\n"}
---
apiVersion: v1
kind: Pod
metadata: {name: direct, namespace: more}
spec:
  serviceAccount: app
  hostNetwork: yes
  hostPID: no
  tolerations: [{key: spot, operator: Exists}]
  initContainers: [{name: wait, image: "a.test/wait@sha256:0000000000000000000000000000000000000000000000000000000000000000"}]
  containers:
    - name: main
      image: a.test:5000/main
      stdin: false
      workingDir: ""
      ports: [{containerPort: 80, hostPort: 0}]
      resources: {limits: {cpu: 1.5, memory: 1e9}}
      startupProbe: {grpc: {port: 9}}
      lifecycle: {postStart: {httpGet: {port: 80}}}
      volumeMounts: [{name: info, mountPath: /info, subPath: ""}]
  volumes:
    - name: info
      downwardAPI: {items: [{path: cpu, mode: 0o440, resourceFieldRef: {containerName: main, resource: limits.cpu}}]}
    - name: disk
      iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.test.a:disk", lun: 0}
    - name: scratch
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old, namespace: more}
spec:
  replicas: 0
  template:
    metadata: {labels: {app: old}, creationTimestamp: null}
    spec: {containers: [{name: a, image: "a.test/a:1", resources: {}}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue, namespace: more}
spec:
  serviceName: queue
  updateStrategy: {type: RollingUpdate}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsUser: 0}
      containers: [{name: a, image: "a.test/a:1", securityContext: {privileged: false}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed, namespace: more, labels: {team: a}}
spec:
  completionMode: Indexed
  completions: 2
  backoffLimitPerIndex: 1
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template: {spec: {restartPolicy: Never, containers: [{name: a, image: "a.test/a:1"}]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: queue, namespace: more}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: queue}
  minReplicas: 2
  maxReplicas: 3
  behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: floors, namespace: more}
spec:
  limits:
    - {type: Container, min: {ephemeral-storage: 1Mi}}
    - {type: PersistentVolumeClaim, max: {storage: 1Ti}}
---
apiVersion: v1
kind: Service
metadata: {name: outside, namespace: more}
spec: {clusterIP: None, ports: [{port: 53, protocol: UDP, targetPort: 0}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: outside, namespace: more}
subsets: [{addresses: [{ip: 192.0.2.2}, {ip: 192.0.2.1}], ports: [{port: 53}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: own, namespace: more}
addressType: IPv4
ports: [{port: 80}]
endpoints: [{addresses: [192.0.2.3]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: out, namespace: more}
spec: {podSelector: {}, egress: [{ports: [{}]}], ingress: []}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: more}
spec: {controller: a.test/ingress, parameters: {apiGroup: a.test, kind: Settings, name: a}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: none, namespace: more}
spec: {maxUnavailable: 0, selector: {}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: people, namespace: more}
roleRef: {kind: ClusterRole, name: view, apiGroup: ""}
subjects: [{kind: User, name: al}, {kind: Group, name: ops, apiGroup: ""}]
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.a.test}
spec: {attachRequired: false}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 0.25}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: more}
spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: more}
spec: {priorityLevelConfiguration: {name: more}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: more}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [a.test], apiVersions: [v1], operations: [CREATE], resources: [things]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: more}
spec: {policyName: more, validationActions: [Audit], matchResources: {namespaceSelector: {matchLabels: {a: b}}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu, namespace: more}
spec: {spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}}
