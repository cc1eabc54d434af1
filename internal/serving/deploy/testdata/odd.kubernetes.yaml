# The flow null-fa1d2db6: a Deployment for each service, and a Job that submits the script.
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
  file-2: "c2hvcCxjaXR5Cm5vcnRoLFRyb21z+Ao="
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
  name: null-fa1d2db6-submit-3826e354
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
              - {key: file-2, path: "flows/shops.csv"}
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
  name: null-fa1d2db6-service-8aba625a
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  replicas: 1
  selector:
    matchLabels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "service-8aba625a"}
  template:
    metadata:
      labels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "service-8aba625a"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["worker", "--flow=Null", "--only=nats"]
          workingDir: /work
          env:
            - {name: HOME, value: "/home/sample"}
            - {name: TIDEMARK_HTTP, value: ":9464"}
            - {name: TIDEMARK_MEMORY_LIMIT, value: "512MiB"}
            - {name: TIDEMARK_NATS, value: "tls://nats.example:4222"}
            - {name: TIDEMARK_REPLICAS, value: "3"}
            - {name: TIDEMARK_TLSCA, value: "/credentials/TIDEMARK_TLSCA"}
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
            - {name: srv-done-5a67eec0, mountPath: "/srv/done", readOnly: false}
            - {name: work-0c9a453f, mountPath: "/work", readOnly: false}
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: srv-done-5a67eec0, persistentVolumeClaim: {claimName: null-fa1d2db6-srv-done-5a67eec0}}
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
  name: null-fa1d2db6-x-3d5436ea
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  replicas: 1
  selector:
    matchLabels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "x-3d5436ea"}
  template:
    metadata:
      labels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "x-3d5436ea"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["worker", "--flow=Null", "--only=订单"]
          env:
            - {name: HOME, value: "/home/sample"}
            - {name: TIDEMARK_HTTP, value: ":9464"}
            - {name: TIDEMARK_MEMORY_LIMIT, value: "512MiB"}
            - {name: TIDEMARK_NATS, value: "tls://nats.example:4222"}
            - {name: TIDEMARK_REPLICAS, value: "3"}
            - {name: TIDEMARK_TLSCA, value: "/credentials/TIDEMARK_TLSCA"}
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
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: credentials
          secret:
            secretName: "null-fa1d2db6"
            items:
              - {key: TIDEMARK_TLSCA, path: TIDEMARK_TLSCA}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: null-fa1d2db6-yes
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  replicas: 1
  selector:
    matchLabels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "yes"}
  template:
    metadata:
      labels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "yes"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["worker", "--flow=Null", "--only=yes"]
          env:
            - {name: HOME, value: "/home/sample"}
            - {name: TIDEMARK_HTTP, value: ":9464"}
            - {name: TIDEMARK_MEMORY_LIMIT, value: "512MiB"}
            - {name: TIDEMARK_NATS, value: "tls://nats.example:4222"}
            - {name: TIDEMARK_REPLICAS, value: "3"}
            - {name: TIDEMARK_TLSCA, value: "/credentials/TIDEMARK_TLSCA"}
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
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: scripts-1310380f
          configMap:
            name: null-fa1d2db6-scripts
            items:
              - {key: file-1, path: "flows/odd.byzer"}
              - {key: file-3, path: "shared.byzer"}
              - {key: file-2, path: "flows/shops.csv"}
        - name: credentials
          secret:
            secretName: "null-fa1d2db6"
            items:
              - {key: TIDEMARK_TLSCA, path: TIDEMARK_TLSCA}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: null-fa1d2db6-service-75490bd7
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  replicas: 1
  selector:
    matchLabels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "service-75490bd7"}
  template:
    metadata:
      labels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "service-75490bd7"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["worker", "--flow=Null", "--only=submit"]
          env:
            - {name: HOME, value: "/home/sample"}
            - {name: TIDEMARK_HTTP, value: ":9464"}
            - {name: TIDEMARK_MEMORY_LIMIT, value: "512MiB"}
            - {name: TIDEMARK_NATS, value: "tls://nats.example:4222"}
            - {name: TIDEMARK_REPLICAS, value: "3"}
            - {name: TIDEMARK_TLSCA, value: "/credentials/TIDEMARK_TLSCA"}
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
            - {name: srv-lake-user-1-4cf98d38, mountPath: "/srv/lake: $USER #1", readOnly: false}
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: srv-lake-user-1-4cf98d38, persistentVolumeClaim: {claimName: null-fa1d2db6-srv-lake-user-1-4cf98d38}}
        - name: credentials
          secret:
            secretName: "null-fa1d2db6"
            items:
              - {key: TIDEMARK_TLSCA, path: TIDEMARK_TLSCA}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: null-fa1d2db6-far-away
  labels: {tidemark/flow: "null-fa1d2db6"}
spec:
  replicas: 1
  selector:
    matchLabels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "far-away"}
  template:
    metadata:
      labels: {tidemark/flow: "null-fa1d2db6", tidemark/service: "far-away"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tidemark
          image: "example/tidemark:1"
          args: ["worker", "--flow=Null", "--only=far_away"]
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
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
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
