# What spark-submit writes with spark.kubernetes.scheduler.name=volcano and VolcanoFeatureStep: the PodGroup from
# spark.kubernetes.scheduler.volcano.podGroupTemplateFile, then the driver, which makes the executors. minResources keeps
# their share while only the driver runs, so that drivers cannot fill the queue and wait for one another.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: spark-etl-podgroup
spec:
  queue: team
  minMember: 1
  minResources: {cpu: "10", memory: 12Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-driver
  labels:
    spark-app-selector: spark-etl
    spark-role: driver
  annotations:
    scheduling.k8s.io/group-name: spark-etl-podgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-driver
      image: apache/spark:4.0.0
      resources: {requests: {cpu: "2", memory: 4Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-exec-1
  labels:
    spark-app-selector: spark-etl
    spark-role: executor
  annotations:
    scheduling.k8s.io/group-name: spark-etl-podgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-executor
      image: apache/spark:4.0.0
      resources: {requests: {cpu: "4", memory: 4Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-exec-2
  labels:
    spark-app-selector: spark-etl
    spark-role: executor
  annotations:
    scheduling.k8s.io/group-name: spark-etl-podgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-executor
      image: apache/spark:4.0.0
      resources: {requests: {cpu: "4", memory: 4Gi}}
