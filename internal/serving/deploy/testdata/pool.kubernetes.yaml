# The flow null-fa1d2db6: a Deployment with a pool of workers, and a Job that submits the script.
# To outlive a power loss, its NATS needs three servers on three machines, or sync_interval: always.
# It needs a Secret named null-fa1d2db6, with the keys FAR_URL TIDEMARK_USER TIDEMARK_TLSCA.
apiVersion: v1
kind: ConfigMap
metadata:
  name: null-fa1d2db6-scripts
  labels: {tidemark/flow: "null-fa1d2db6"}
data:
  file-1: |
    -- Names, paths and values that YAML, Compose or Kubernetes could take for something else: $HOME, $(HOME), "a": #b
    ---
    set flowName = "Null";
    include local.`../shared.byzer`;
    -- include local.`missing.byzer`;

    load csv.`inbox/*.csv` where header="true" and schema="id bigint, shop string" and watch="true" and doneDir="/srv/done" as nats;
    load csv.`${scriptDir}/shops.csv` where header="true" and encoding="windows-1252" as shops;
    run nats as AddWaterMark.`` as `订单`;
    select id, city from `订单` left join shops using (shop) as yes;

    save append yes as parquet.`/srv/lake: $USER #1/orders` where name="submit";
    save append yes as jetstream.`far:out` where name="far_away";

    save overwrite shops as json.`../reports/shops.json`;
  file-3: "connect nats where url=\"${env.FAR_URL}\" as far;\r\n\t"
binaryData:
  file-54f5a1a146cd945a: "c2hvcCxjaXR5Cm5vcnRoLFRyb21z+Ao="
---
# Holds "/reports". Set its size and its storage class.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: null-fa1d2db6-reports-420499c2
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
---
# Holds "/srv/done". Set its size and its storage class.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: null-fa1d2db6-srv-done-5a67eec0
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
---
# Holds "/srv/lake: $USER #1". Set its size and its storage class.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: null-fa1d2db6-srv-lake-user-1-4cf98d38
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
---
# Holds "/work". Set its size and its storage class.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: null-fa1d2db6-work-0c9a453f
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: null-fa1d2db6-submit-4af2db8b
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["submit", "/scripts/flows/odd.byzer", "--if-changed=6cb40512", "--set=note=$$HOME $${HOME} $$(HOME) \"a\": #b\n- c"]
          workingDir: /work
          env:
            - {name: HOME, value: "/home/sample"}
            - {name: TIDEMARK_HTTP, value: ":9464"}
            - {name: TIDEMARK_MEMORY_LIMIT, value: "512MiB"}
            - {name: TIDEMARK_NATS, value: "tls://nats.example:4222"}
            - {name: TIDEMARK_REPLICAS, value: "3"}
            - {name: TIDEMARK_TLSCA, value: "/credentials/TIDEMARK_TLSCA"}
            - {name: "FAR_URL", valueFrom: {secretKeyRef: {name: "null-fa1d2db6", key: "FAR_URL"}}}
            - {name: "TIDEMARK_USER", valueFrom: {secretKeyRef: {name: "null-fa1d2db6", key: "TIDEMARK_USER"}}}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {cpu: "1", memory: 1024Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: reports-420499c2, mountPath: "/reports", readOnly: false}
            - {name: scripts-1310380f, mountPath: "/scripts", readOnly: true}
            - {name: srv-done-5a67eec0, mountPath: "/srv/done", readOnly: false}
            - {name: srv-lake-user-1-4cf98d38, mountPath: "/srv/lake: $USER #1", readOnly: false}
            - {name: work-0c9a453f, mountPath: "/work", readOnly: false}
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: reports-420499c2, persistentVolumeClaim: {claimName: null-fa1d2db6-reports-420499c2}}
        - name: scripts-1310380f
          configMap:
            name: null-fa1d2db6-scripts
            items:
              - {key: file-1, path: "flows/odd.byzer"}
              - {key: file-3, path: "shared.byzer"}
              - {key: file-54f5a1a146cd945a, path: "flows/shops.csv"}
        - {name: srv-done-5a67eec0, persistentVolumeClaim: {claimName: null-fa1d2db6-srv-done-5a67eec0}}
        - {name: srv-lake-user-1-4cf98d38, persistentVolumeClaim: {claimName: null-fa1d2db6-srv-lake-user-1-4cf98d38}}
        - {name: work-0c9a453f, persistentVolumeClaim: {claimName: null-fa1d2db6-work-0c9a453f}}
        - name: credentials
          secret:
            secretName: "null-fa1d2db6"
            items:
              - {key: TIDEMARK_TLSCA, path: TIDEMARK_TLSCA}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: null-fa1d2db6-workers
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  replicas: 3
  # All new workers start before an old one stops, so that the last old one is not left with every service.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  # A worker may be ready before it has taken its share.
  minReadySeconds: 5
  selector:
    matchLabels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "workers"}
  template:
    metadata:
      labels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "workers"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["worker", "--flow=Null"]
          workingDir: /work
          env:
            - {name: HOME, value: "/home/sample"}
            - {name: TIDEMARK_HTTP, value: ":9464"}
            - {name: TIDEMARK_MEMORY_LIMIT, value: "512MiB"}
            - {name: TIDEMARK_NATS, value: "tls://nats.example:4222"}
            - {name: TIDEMARK_REPLICAS, value: "3"}
            - {name: TIDEMARK_TLSCA, value: "/credentials/TIDEMARK_TLSCA"}
            - {name: "FAR_URL", valueFrom: {secretKeyRef: {name: "null-fa1d2db6", key: "FAR_URL"}}}
            - {name: "TIDEMARK_USER", valueFrom: {secretKeyRef: {name: "null-fa1d2db6", key: "TIDEMARK_USER"}}}
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {cpu: "1", memory: 1024Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: scripts-1310380f, mountPath: "/scripts", readOnly: true}
            - {name: srv-done-5a67eec0, mountPath: "/srv/done", readOnly: false}
            - {name: srv-lake-user-1-4cf98d38, mountPath: "/srv/lake: $USER #1", readOnly: false}
            - {name: work-0c9a453f, mountPath: "/work", readOnly: false}
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: scripts-1310380f
          configMap:
            name: null-fa1d2db6-scripts
            items:
              - {key: file-54f5a1a146cd945a, path: "flows/shops.csv"}
        - {name: srv-done-5a67eec0, persistentVolumeClaim: {claimName: null-fa1d2db6-srv-done-5a67eec0}}
        - {name: srv-lake-user-1-4cf98d38, persistentVolumeClaim: {claimName: null-fa1d2db6-srv-lake-user-1-4cf98d38}}
        - {name: work-0c9a453f, persistentVolumeClaim: {claimName: null-fa1d2db6-work-0c9a453f}}
        - name: credentials
          secret:
            secretName: "null-fa1d2db6"
            items:
              - {key: TIDEMARK_TLSCA, path: TIDEMARK_TLSCA}
---
# Prometheus finds all workers under this name, also those that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: null-fa1d2db6-workers
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {tidemark/flow: "null-fa1d2db6"}
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
