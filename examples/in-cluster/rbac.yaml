# Driftline only lists and watches. Keep just the kinds that your record holds, and add your custom ones.
apiVersion: v1
kind: Namespace
metadata:
  name: driftline
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: driftline, namespace: driftline}
---
# Secrets are left out, because to list them is to read them. If the record holds any, they are a blind spot.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: driftline-namespaced}
rules:
  - apiGroups: [""]
    resources: [configmaps, limitranges, persistentvolumeclaims, pods, resourcequotas, serviceaccounts, services]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: [list, watch]}
---
# One of these for each namespace of the record.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: driftline, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftline-namespaced}
subjects: [{kind: ServiceAccount, name: driftline, namespace: driftline}]
---
# The last two are needed only if the record holds kinds that have no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: driftline-cluster}
rules:
  - {apiGroups: [""], resources: [namespaces, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: driftline}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftline-cluster}
subjects: [{kind: ServiceAccount, name: driftline, namespace: driftline}]
