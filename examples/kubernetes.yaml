# An indexed Job of two pods with one GPU each: kubectl apply -f kubernetes.yaml
# Set the image to one built from containers/Containerfile. The claim is a shared volume that holds train.py.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: train
          image: train-gssr
          workingDir: /work
          command: [gssr, profile, --label, example, --, python3, train.py]
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - {name: WORLD_SIZE, value: "2"}
            - {name: MASTER_ADDR, value: train-0.train}
            - {name: MASTER_PORT, value: "29500"}
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: work
          persistentVolumeClaim:
            claimName: work
        - name: shm
          emptyDir:
            medium: Memory
