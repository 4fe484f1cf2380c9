"""The estate in cases/kubernetes/real, and what its drift.sh does to it."""

from tests.support.files import CASES

REAL = CASES / "kubernetes/real"
_API = "Deployment/shop/api:spec.template.spec.containers[name=api]"
#: By the number of the change. 8 restarts a rollout, which is no drift, and the server refuses 25.
CHANGES = {
    1: "Deployment/shop/api:spec.replicas",
    2: f"{_API}.image",
    3: f"{_API}.env[name=DEBUG].value",
    4: f"{_API}.env[name=EXTRA]",
    5: f"{_API}.resources.limits.memory",
    6: "Deployment/shop/api:metadata.labels.owner",
    7: "Service/shop/api:metadata.annotations.note",
    9: "PodDisruptionBudget/shop/api",
    10: "ConfigMap/shop/by-hand",
    11: "CronJob/shop/report:spec.suspend",
    12: "Secret/shop/api:data.DB_PASSWORD",
    13: 'ConfigMap/shop/api:data["nginx.conf"].http.server[listen=8080].client_max_body_size',
    14: "Role/shop/api:rules[0].resources[=secrets]",
    15: "NetworkPolicy/shop/default-deny:spec.ingress",
    16: "NetworkPolicy/shop/api:spec.ingress[0].from[0].podSelector.matchLabels",
    17: "Service/shop/api:spec.type",
    18: "Cache.shop.example.com/shop/sessions:spec.engine",
    19: "StatefulSet/shop/db:spec.replicas",
    20: "Deployment/shop/web:spec.paused",
    21: f"{_API}.env[name=URL].@order",
    22: "Deployment/shop/by-hand",
    23: "Job/shop/report-by-hand",
    24: "Deployment/shop/web:spec.template.spec.serviceAccountName",
    26: 'Namespace/shop:metadata.labels["pod-security.kubernetes.io/enforce"]',
    27: "HorizontalPodAutoscaler/shop/web:spec.maxReplicas",
    28: "PersistentVolumeClaim/shop/static:metadata.deletionTimestamp",
    29: "ClusterRoleBinding/shop-monitoring:subjects[=23d5235bac]",
    30: f"{_API}.livenessProbe.timeoutSeconds",
    31: 'ConfigMap/shop/api:data["app.yaml"].db.pool',
    32: "Deployment/shop/worker:spec.template.spec.containers[name=worker].env[name=QUEUE].value",
    33: "RoleBinding/shop/by-hand",
    34: "ConfigMap/shop/api:data.FEATURE_X",
}
#: 28 adds a finalizer before it deletes the claim.
DRIFT = {*CHANGES.values(), "PersistentVolumeClaim/shop/static:metadata.finalizers"}


def warnings(ran):
    return {key: finding for key, finding in ran.findings.items() if finding["severity"] != "info"}
