apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1alpha3: v1alpha3
    cluster.x-k8s.io/v1alpha4: v1alpha3
    cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: etcdadmclusters.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdadmCluster
    plural: etcdadmclusters
    shortNames:
    - etcdc
    - eac
    singular: etcdadmcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Healthy
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      priority: 1
      type: integer
    - jsonPath: .status.etcdVersion
      name: Version
      type: string
    - jsonPath: .status.members[?(@.leader==true)].machine
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.endpoints
      name: Endpoints
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: An etcd cluster on Machines of its own.
        properties:
          spec:
            description: The etcd cluster that is wanted.
            properties:
              backup:
                description: >-
                  Where snapshots go, when they are taken, and how many are kept. A change
                  replaces no Machine.
                properties:
                  retention:
                    description: How many of those that Quorate took by itself are kept.
                    properties:
                      count:
                        description: How many to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: Also delete those that are this much older than the newest.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: "When to take one: a cron expression in UTC, such as \"0 */6 * * *\" or \"@daily\"."
                    maxLength: 128
                    type: string
                  store:
                    description: Where snapshots go. With a store, one is also taken before each upgrade.
                    properties:
                      encryption:
                        description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: Public keys, which start with age1. They are enough to take snapshots.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              A Secret with files of age-keygen, under any keys. A restore needs it.
                              Snapshots are encrypted to its keys too.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that the manager has mounted.
                        properties:
                          path:
                            description: >-
                              Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                              default is that folder itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Quorate sets this on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. It removes it once
                          the store has one of them.
                        type: boolean
                      s3:
                        description: A bucket of S3, or of a server that speaks its protocol.
                        properties:
                          bucket:
                            description: Its name. It must exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                              and some servers refuse. By default AWS gets one, and another server only if it
                              refuses an upload without.
                            type: boolean
                          endpoint:
                            description: The server's URL, such as https://s3.example:9000. The default is AWS.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: What every key starts with, such as etcd/production.
                            maxLength: 512
                            type: string
                          region:
                            description: The bucket's region. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                              AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Puts the bucket in the host name and not in the path, for servers that take
                              only that.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Set this to true to store snapshots in the clear. Whoever reads the store can
                          then read the cluster's Secrets.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: How long new certificates last, and when the CAs are replaced.
                properties:
                  clientValiditySeconds:
                    description: >-
                      For the API server. Its Secret is renewed when two thirds of this are left, and
                      a control-plane Machine is replaced when one third is. The default is a year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  memberValiditySeconds:
                    description: >-
                      For members. A Machine is replaced when a third of this is left. The default is
                      a year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  rotateCAAfter:
                    description: >-
                      Once this time has passed, etcd's CAs are replaced if they were made before it.
                      That replaces every etcd and control-plane Machine three times.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                type: object
              etcdadmConfigSpec:
                description: How each host is set up. It may be left out.
                properties:
                  advertiseNetworks:
                    description: >-
                      Networks in CIDR notation, best first. A member advertises its first address in
                      one of them. By default it advertises the address of its default route.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 16
                    type: array
                  bottlerocketConfig:
                    description: "Unused: Bottlerocket is not supported."
                    properties:
                      adminImage:
                        maxLength: 16384
                        type: string
                      boot:
                        properties:
                          bootKernelParameters:
                            additionalProperties:
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            maxProperties: 1000
                            type: object
                        type: object
                      bootstrapImage:
                        maxLength: 16384
                        type: string
                      controlImage:
                        maxLength: 16384
                        type: string
                      customBootstrapContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      customHostContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      etcdImage:
                        maxLength: 16384
                        type: string
                      kernel:
                        properties:
                          sysctlSettings:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            maxProperties: 1000
                            type: object
                        type: object
                      pauseImage:
                        maxLength: 16384
                        type: string
                    type: object
                  certBundles:
                    description: CAs to add to the host's trust store.
                    items:
                      description: CAs to trust.
                      properties:
                        data:
                          description: The certificates, in PEM.
                          maxLength: 1048576
                          type: string
                        name:
                          description: A name for the bundle.
                          maxLength: 16384
                          type: string
                      required:
                      - data
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  cipherSuites:
                    description: >-
                      The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                      commas.
                    maxLength: 16384
                    type: string
                  cloudInitConfig:
                    description: Which etcd to install, from where and to where.
                    properties:
                      etcdReleaseSHA256:
                        description: >-
                          The archive's SHA-256, in hexadecimal. Without it, a download is checked
                          against the SHA256SUMS beside it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                      etcdReleaseURL:
                        description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                        maxLength: 16384
                        type: string
                      installDir:
                        description: The folder for etcd's programs. The default is /opt/bin.
                        maxLength: 16384
                        type: string
                      version:
                        description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                            v3.5.16-eks-1-31-7
                          rule: >-
                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                    type: object
                  etcdadmBuiltin:
                    description: "Unused: Quorate does not run etcdadm."
                    type: boolean
                  etcdadmInstallCommands:
                    description: "Unused: Quorate does not run etcdadm."
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  extraArgs:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: >-
                      More etcd settings, by flag name, such as heartbeat-interval. Those that
                      Quorate manages are refused.
                    maxProperties: 100
                    type: object
                  files:
                    description: Files to write on the host.
                    items:
                      description: A file to write on the host.
                      properties:
                        append:
                          description: Add to the file if it exists.
                          type: boolean
                        content:
                          description: The content. Jinja is expanded.
                          maxLength: 1048576
                          type: string
                        contentFrom:
                          description: The content, from a Secret. It is written byte for byte.
                          properties:
                            secret:
                              description: A Secret in the same namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        encoding:
                          description: How the content is encoded. Encoded content is never taken for Jinja.
                          enum:
                          - base64
                          - gzip
                          - gzip+base64
                          type: string
                        owner:
                          description: Its owner, such as root:root. It may be one of the users created here.
                          maxLength: 16384
                          type: string
                        path:
                          description: Its full path.
                          maxLength: 16384
                          type: string
                        permissions:
                          description: Its mode in octal, such as "0640".
                          maxLength: 16384
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  format:
                    description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: format must be cloud-config; bottlerocket is not supported
                      rule: self in ['', 'cloud-config']
                  ntp:
                    description: Time synchronization.
                    properties:
                      enabled:
                        description: Set up an NTP client. The default is true.
                        type: boolean
                      servers:
                        description: The servers to ask.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  postEtcdadmCommands:
                    description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  preEtcdadmCommands:
                    description: >-
                      Shell commands that run, as one script, before etcd is installed. Jinja is
                      expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  proxy:
                    description: The proxy for etcd's download and for containerd.
                    properties:
                      httpProxy:
                        description: The proxy for http URLs.
                        maxLength: 16384
                        type: string
                      httpsProxy:
                        description: The proxy for https URLs.
                        maxLength: 16384
                        type: string
                      noProxy:
                        description: Hosts, domains and networks to reach directly.
                        items:
                          maxLength: 1048576
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  quota:
                    description: >-
                      The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                      as 8Gi. etcd's default is 2Gi.
                    maxLength: 16384
                    x-kubernetes-int-or-string: true
                  registryMirror:
                    description: A mirror of public.ecr.aws for containerd.
                    properties:
                      caCert:
                        description: >-
                          The mirror's CA, in PEM. Without one, its certificate is verified against the
                          host's own CAs.
                        maxLength: 1048576
                        type: string
                      endpoint:
                        description: The mirror's host and port, and optionally a path.
                        maxLength: 16384
                        type: string
                      insecureSkipVerify:
                        description: Do not verify the mirror's certificate. It excludes caCert.
                        type: boolean
                    type: object
                  users:
                    description: Users to create on the host.
                    items:
                      description: A user to create on the host.
                      properties:
                        gecos:
                          description: The full name or comment.
                          maxLength: 16384
                          type: string
                        groups:
                          description: Further groups, joined by commas.
                          maxLength: 16384
                          type: string
                        homeDir:
                          description: The home folder.
                          maxLength: 16384
                          type: string
                        inactive:
                          description: Create the account expired, so that nobody can log in to it.
                          type: boolean
                        lockPassword:
                          description: Refuse logins by password. The default is true.
                          type: boolean
                        name:
                          description: The login name.
                          maxLength: 16384
                          type: string
                        passwd:
                          description: The password's hash.
                          maxLength: 16384
                          type: string
                        passwdFrom:
                          description: The password's hash, from a Secret.
                          properties:
                            secret:
                              description: A Secret in the same namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        primaryGroup:
                          description: The primary group.
                          maxLength: 16384
                          type: string
                        shell:
                          description: The login shell.
                          maxLength: 16384
                          type: string
                        sshAuthorizedKeys:
                          description: Public keys that may log in.
                          items:
                            maxLength: 1048576
                            type: string
                          maxItems: 1000
                          type: array
                        sudo:
                          description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                          maxLength: 16384
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  version:
                    description: etcd's version, if cloudInitConfig.version is not set.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              infrastructureTemplate:
                description: The infrastructure provider's machine template, in this namespace.
                properties:
                  apiVersion:
                    description: >-
                      The template's API group and version. The version used is the one its CRD names
                      for Cluster API.
                    maxLength: 16384
                    type: string
                  fieldPath:
                    description: Unused.
                    maxLength: 16384
                    type: string
                  kind:
                    description: The template's kind, which ends in Template.
                    maxLength: 16384
                    type: string
                  name:
                    description: The template's name.
                    maxLength: 16384
                    type: string
                  namespace:
                    description: If set, it must be the EtcdadmCluster's own namespace.
                    maxLength: 16384
                    type: string
                  resourceVersion:
                    description: Unused.
                    maxLength: 16384
                    type: string
                  uid:
                    description: Unused.
                    maxLength: 16384
                    type: string
                type: object
              machineTemplate:
                description: Labels, annotations and timeouts for the Machines. They change in place.
                properties:
                  metadata:
                    description: For each Machine, its infrastructure machine and its EtcdadmConfig.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        default: {}
                        description: Annotations. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        default: {}
                        description: Labels. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: For each Machine's spec.
                    properties:
                      deletion:
                        description: >-
                          Limits on Cluster API's steps in deleting a Machine. They matter only if you
                          make its host a Node.
                        properties:
                          nodeDeletionTimeoutSeconds:
                            description: How long to try to delete it.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeDrainTimeoutSeconds:
                            description: How long to drain the Node.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeVolumeDetachTimeoutSeconds:
                            description: How long to wait for its volumes to be detached.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                    type: object
                type: object
              remediation:
                description: When Machines that have failed are replaced.
                properties:
                  startupTimeoutSeconds:
                    description: >-
                      How long a new Machine's host may take to appear. The default is 1200, and 0 is
                      for ever.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  unhealthyTimeoutSeconds:
                    description: >-
                      How long a member may be unhealthy, or a joiner take to catch up. The default
                      is 300, and 0 is for ever.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                default: 1
                description: "The number of members: 1, 3, 5, 7 or 9."
                format: int32
                maximum: 2147483647
                type: integer
                x-kubernetes-validations:
                - message: spec.replicas must be 1, 3, 5, 7 or 9
                  rule: self >= 1 && self <= 9 && self % 2 == 1
              rollout:
                description: How Machines are replaced.
                properties:
                  after:
                    description: Once this time has passed, Machines that were created before it are replaced.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  maxSurge:
                    description: >-
                      How many Machines may exist beyond spec.replicas. They boot together and join
                      one at a time. The default is 1.
                    format: int32
                    maximum: 9.0
                    minimum: 0.0
                    type: integer
                type: object
              version:
                description: >-
                  The Kubernetes version given to each Machine, by which some providers pick an
                  image. Not etcd's version.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    spec.version is the Kubernetes version of the Machines; put etcd's version in
                    spec.etcdadmConfigSpec.cloudInitConfig.version
                  rule: "!self.matches('^\\\\s*v?3[.]')"
                - message: spec.version must be a Kubernetes version such as v1.34.3
                  rule: >-
                    self.matches('^\\s*(v?3[.].*|v?1[.][0-9]+[.][0-9]+([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            required:
            - infrastructureTemplate
            type: object
            x-kubernetes-validations:
            - message: spec.rollout.maxSurge can be 0 only from three replicas
              rule: "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3"
          status:
            description: The etcd cluster as last seen.
            properties:
              backup:
                description: How backups stand, if spec.backup is set.
                properties:
                  lastSnapshot:
                    description: The newest EtcdSnapshot that was verified.
                    type: string
                  lastSnapshotTime:
                    description: When that one was taken.
                    format: date-time
                    type: string
                  message:
                    description: The same for people.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      When the schedule asks for the next. It is in the past while that one is
                      outstanding.
                    format: date-time
                    type: string
                  reason:
                    description: What is wrong with backups, in one CamelCase word. Absent while all is well.
                    type: string
                  warning:
                    description: >-
                      What deserves attention although backups work, such as a store that is
                      unencrypted without saying so.
                    type: string
                type: object
              certificates:
                description: >-
                  When the CAs and the API server's certificate expire. Members' own are in
                  members.
                properties:
                  caExpiry:
                    description: The earlier of the two CAs.
                    format: date-time
                    type: string
                  clientExpiry:
                    description: The one in the API server's Secret.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: Ready sums up the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlane:
                description: The control-plane Machines that use this etcd, sorted by name.
                items:
                  description: One control-plane Machine.
                  properties:
                    certificateExpiry:
                      description: When its etcd client certificate expires.
                      format: date-time
                      type: string
                    following:
                      description: >-
                        True if it follows the members, and false if its API server lists their
                        addresses.
                      type: boolean
                    machine:
                      description: Its name.
                      type: string
                    members:
                      description: The ids of the present members that it is known to know.
                      items:
                        type: string
                      type: array
                  required:
                  - following
                  - machine
                  - members
                  type: object
                type: array
              creationComplete:
                description: True once the cluster has been ready.
                type: boolean
              endpoint:
                description: The same as endpoints, under its name in the 2021 CRD.
                type: string
              endpoints:
                description: The client URLs of the voting members, sorted and joined by commas.
                type: string
              etcdVersion:
                description: The lowest etcd version among the members.
                type: string
              initMachineAddress:
                description: The name of the Secret that holds the client URLs.
                type: string
              initialized:
                description: True once the cluster has formed.
                type: boolean
              members:
                description: etcd's members, sorted by Machine.
                items:
                  description: One etcd member.
                  properties:
                    alarms:
                      description: "The alarms that it has raised: NOSPACE or CORRUPT."
                      items:
                        type: string
                      type: array
                    certificateExpiry:
                      description: When the certificate that it serves expires.
                      format: date-time
                      type: string
                    clientURL:
                      description: Where clients reach it.
                      type: string
                    databaseSize:
                      description: The size of its database file, rounded up to two digits of MiB, such as 120Mi.
                      type: string
                    healthy:
                      description: True if it answers, has a leader and is up to date.
                      type: boolean
                    id:
                      description: The member id, in hexadecimal as etcdctl prints it.
                      type: string
                    leader:
                      description: True for the leader.
                      type: boolean
                    learner:
                      description: True while it catches up and has no vote.
                      type: boolean
                    machine:
                      description: The Machine that it runs on. Absent if there is none.
                      type: string
                    message:
                      description: Why it is not healthy.
                      type: string
                    peerURL:
                      description: Where the other members reach it.
                      type: string
                    unhealthySince:
                      description: Since when it has been failing, as far as that counts towards its replacement.
                      format: date-time
                      type: string
                    version:
                      description: Its etcd version.
                      type: string
                  required:
                  - healthy
                  - id
                  - leader
                  - learner
                  - peerURL
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: >-
                  True while spec.replicas up-to-date members are healthy and published, and any
                  others are only kept for API servers that list them.
                type: boolean
              replicas:
                description: The number of healthy voting members.
                format: int32
                type: integer
              restoredAt:
                description: When it last switched to restored data.
                format: date-time
                type: string
              selector:
                description: The label selector of the cluster's Machines.
                type: string
              upToDateReplicas:
                description: The number of healthy voting members that are not due to be replaced.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: EtcdadmCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Healthy
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      priority: 1
      type: integer
    - jsonPath: .status.etcdVersion
      name: Version
      type: string
    - jsonPath: .status.members[?(@.leader==true)].machine
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.endpoints
      name: Endpoints
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: An etcd cluster on Machines of its own.
        properties:
          spec:
            description: The etcd cluster that is wanted.
            properties:
              backup:
                description: >-
                  Where snapshots go, when they are taken, and how many are kept. A change
                  replaces no Machine.
                properties:
                  retention:
                    description: How many of those that Quorate took by itself are kept.
                    properties:
                      count:
                        description: How many to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: Also delete those that are this much older than the newest.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: "When to take one: a cron expression in UTC, such as \"0 */6 * * *\" or \"@daily\"."
                    maxLength: 128
                    type: string
                  store:
                    description: Where snapshots go. With a store, one is also taken before each upgrade.
                    properties:
                      encryption:
                        description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: Public keys, which start with age1. They are enough to take snapshots.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              A Secret with files of age-keygen, under any keys. A restore needs it.
                              Snapshots are encrypted to its keys too.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that the manager has mounted.
                        properties:
                          path:
                            description: >-
                              Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                              default is that folder itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Quorate sets this on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. It removes it once
                          the store has one of them.
                        type: boolean
                      s3:
                        description: A bucket of S3, or of a server that speaks its protocol.
                        properties:
                          bucket:
                            description: Its name. It must exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                              and some servers refuse. By default AWS gets one, and another server only if it
                              refuses an upload without.
                            type: boolean
                          endpoint:
                            description: The server's URL, such as https://s3.example:9000. The default is AWS.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: What every key starts with, such as etcd/production.
                            maxLength: 512
                            type: string
                          region:
                            description: The bucket's region. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                              AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Puts the bucket in the host name and not in the path, for servers that take
                              only that.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Set this to true to store snapshots in the clear. Whoever reads the store can
                          then read the cluster's Secrets.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: How long new certificates last, and when the CAs are replaced.
                properties:
                  clientValiditySeconds:
                    description: >-
                      For the API server. Its Secret is renewed when two thirds of this are left, and
                      a control-plane Machine is replaced when one third is. The default is a year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  memberValiditySeconds:
                    description: >-
                      For members. A Machine is replaced when a third of this is left. The default is
                      a year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  rotateCAAfter:
                    description: >-
                      Once this time has passed, etcd's CAs are replaced if they were made before it.
                      That replaces every etcd and control-plane Machine three times.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                type: object
              etcdadmConfigSpec:
                description: How each host is set up. It may be left out.
                properties:
                  advertiseNetworks:
                    description: >-
                      Networks in CIDR notation, best first. A member advertises its first address in
                      one of them. By default it advertises the address of its default route.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 16
                    type: array
                  bottlerocketConfig:
                    description: "Unused: Bottlerocket is not supported."
                    properties:
                      adminImage:
                        maxLength: 16384
                        type: string
                      boot:
                        properties:
                          bootKernelParameters:
                            additionalProperties:
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            maxProperties: 1000
                            type: object
                        type: object
                      bootstrapImage:
                        maxLength: 16384
                        type: string
                      controlImage:
                        maxLength: 16384
                        type: string
                      customBootstrapContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      customHostContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      etcdImage:
                        maxLength: 16384
                        type: string
                      kernel:
                        properties:
                          sysctlSettings:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            maxProperties: 1000
                            type: object
                        type: object
                      pauseImage:
                        maxLength: 16384
                        type: string
                    type: object
                  certBundles:
                    description: CAs to add to the host's trust store.
                    items:
                      description: CAs to trust.
                      properties:
                        data:
                          description: The certificates, in PEM.
                          maxLength: 1048576
                          type: string
                        name:
                          description: A name for the bundle.
                          maxLength: 16384
                          type: string
                      required:
                      - data
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  cipherSuites:
                    description: >-
                      The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                      commas.
                    maxLength: 16384
                    type: string
                  cloudInitConfig:
                    description: Which etcd to install, from where and to where.
                    properties:
                      etcdReleaseSHA256:
                        description: >-
                          The archive's SHA-256, in hexadecimal. Without it, a download is checked
                          against the SHA256SUMS beside it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                      etcdReleaseURL:
                        description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                        maxLength: 16384
                        type: string
                      installDir:
                        description: The folder for etcd's programs. The default is /opt/bin.
                        maxLength: 16384
                        type: string
                      version:
                        description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                            v3.5.16-eks-1-31-7
                          rule: >-
                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                    type: object
                  etcdadmBuiltin:
                    description: "Unused: Quorate does not run etcdadm."
                    type: boolean
                  etcdadmInstallCommands:
                    description: "Unused: Quorate does not run etcdadm."
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  extraArgs:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: >-
                      More etcd settings, by flag name, such as heartbeat-interval. Those that
                      Quorate manages are refused.
                    maxProperties: 100
                    type: object
                  files:
                    description: Files to write on the host.
                    items:
                      description: A file to write on the host.
                      properties:
                        append:
                          description: Add to the file if it exists.
                          type: boolean
                        content:
                          description: The content. Jinja is expanded.
                          maxLength: 1048576
                          type: string
                        contentFrom:
                          description: The content, from a Secret. It is written byte for byte.
                          properties:
                            secret:
                              description: A Secret in the same namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        encoding:
                          description: How the content is encoded. Encoded content is never taken for Jinja.
                          enum:
                          - base64
                          - gzip
                          - gzip+base64
                          type: string
                        owner:
                          description: Its owner, such as root:root. It may be one of the users created here.
                          maxLength: 16384
                          type: string
                        path:
                          description: Its full path.
                          maxLength: 16384
                          type: string
                        permissions:
                          description: Its mode in octal, such as "0640".
                          maxLength: 16384
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  format:
                    description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: format must be cloud-config; bottlerocket is not supported
                      rule: self in ['', 'cloud-config']
                  ntp:
                    description: Time synchronization.
                    properties:
                      enabled:
                        description: Set up an NTP client. The default is true.
                        type: boolean
                      servers:
                        description: The servers to ask.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  postEtcdadmCommands:
                    description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  preEtcdadmCommands:
                    description: >-
                      Shell commands that run, as one script, before etcd is installed. Jinja is
                      expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  proxy:
                    description: The proxy for etcd's download and for containerd.
                    properties:
                      httpProxy:
                        description: The proxy for http URLs.
                        maxLength: 16384
                        type: string
                      httpsProxy:
                        description: The proxy for https URLs.
                        maxLength: 16384
                        type: string
                      noProxy:
                        description: Hosts, domains and networks to reach directly.
                        items:
                          maxLength: 1048576
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  quota:
                    description: >-
                      The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                      as 8Gi. etcd's default is 2Gi.
                    maxLength: 16384
                    x-kubernetes-int-or-string: true
                  registryMirror:
                    description: A mirror of public.ecr.aws for containerd.
                    properties:
                      caCert:
                        description: >-
                          The mirror's CA, in PEM. Without one, its certificate is verified against the
                          host's own CAs.
                        maxLength: 1048576
                        type: string
                      endpoint:
                        description: The mirror's host and port, and optionally a path.
                        maxLength: 16384
                        type: string
                      insecureSkipVerify:
                        description: Do not verify the mirror's certificate. It excludes caCert.
                        type: boolean
                    type: object
                  users:
                    description: Users to create on the host.
                    items:
                      description: A user to create on the host.
                      properties:
                        gecos:
                          description: The full name or comment.
                          maxLength: 16384
                          type: string
                        groups:
                          description: Further groups, joined by commas.
                          maxLength: 16384
                          type: string
                        homeDir:
                          description: The home folder.
                          maxLength: 16384
                          type: string
                        inactive:
                          description: Create the account expired, so that nobody can log in to it.
                          type: boolean
                        lockPassword:
                          description: Refuse logins by password. The default is true.
                          type: boolean
                        name:
                          description: The login name.
                          maxLength: 16384
                          type: string
                        passwd:
                          description: The password's hash.
                          maxLength: 16384
                          type: string
                        passwdFrom:
                          description: The password's hash, from a Secret.
                          properties:
                            secret:
                              description: A Secret in the same namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        primaryGroup:
                          description: The primary group.
                          maxLength: 16384
                          type: string
                        shell:
                          description: The login shell.
                          maxLength: 16384
                          type: string
                        sshAuthorizedKeys:
                          description: Public keys that may log in.
                          items:
                            maxLength: 1048576
                            type: string
                          maxItems: 1000
                          type: array
                        sudo:
                          description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                          maxLength: 16384
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  version:
                    description: etcd's version, if cloudInitConfig.version is not set.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              infrastructureTemplate:
                description: The infrastructure provider's machine template, in this namespace.
                properties:
                  apiVersion:
                    description: >-
                      The template's API group and version. The version used is the one its CRD names
                      for Cluster API.
                    maxLength: 16384
                    type: string
                  fieldPath:
                    description: Unused.
                    maxLength: 16384
                    type: string
                  kind:
                    description: The template's kind, which ends in Template.
                    maxLength: 16384
                    type: string
                  name:
                    description: The template's name.
                    maxLength: 16384
                    type: string
                  namespace:
                    description: If set, it must be the EtcdadmCluster's own namespace.
                    maxLength: 16384
                    type: string
                  resourceVersion:
                    description: Unused.
                    maxLength: 16384
                    type: string
                  uid:
                    description: Unused.
                    maxLength: 16384
                    type: string
                type: object
              machineTemplate:
                description: Labels, annotations and timeouts for the Machines. They change in place.
                properties:
                  metadata:
                    description: For each Machine, its infrastructure machine and its EtcdadmConfig.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        default: {}
                        description: Annotations. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        default: {}
                        description: Labels. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: For each Machine's spec.
                    properties:
                      deletion:
                        description: >-
                          Limits on Cluster API's steps in deleting a Machine. They matter only if you
                          make its host a Node.
                        properties:
                          nodeDeletionTimeoutSeconds:
                            description: How long to try to delete it.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeDrainTimeoutSeconds:
                            description: How long to drain the Node.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeVolumeDetachTimeoutSeconds:
                            description: How long to wait for its volumes to be detached.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                    type: object
                type: object
              remediation:
                description: When Machines that have failed are replaced.
                properties:
                  startupTimeoutSeconds:
                    description: >-
                      How long a new Machine's host may take to appear. The default is 1200, and 0 is
                      for ever.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  unhealthyTimeoutSeconds:
                    description: >-
                      How long a member may be unhealthy, or a joiner take to catch up. The default
                      is 300, and 0 is for ever.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                default: 1
                description: "The number of members: 1, 3, 5, 7 or 9."
                format: int32
                maximum: 2147483647
                type: integer
                x-kubernetes-validations:
                - message: spec.replicas must be 1, 3, 5, 7 or 9
                  rule: self >= 1 && self <= 9 && self % 2 == 1
              rollout:
                description: How Machines are replaced.
                properties:
                  after:
                    description: Once this time has passed, Machines that were created before it are replaced.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  maxSurge:
                    description: >-
                      How many Machines may exist beyond spec.replicas. They boot together and join
                      one at a time. The default is 1.
                    format: int32
                    maximum: 9.0
                    minimum: 0.0
                    type: integer
                type: object
              version:
                description: >-
                  The Kubernetes version given to each Machine, by which some providers pick an
                  image. Not etcd's version.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    spec.version is the Kubernetes version of the Machines; put etcd's version in
                    spec.etcdadmConfigSpec.cloudInitConfig.version
                  rule: "!self.matches('^\\\\s*v?3[.]')"
                - message: spec.version must be a Kubernetes version such as v1.34.3
                  rule: >-
                    self.matches('^\\s*(v?3[.].*|v?1[.][0-9]+[.][0-9]+([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            required:
            - infrastructureTemplate
            type: object
            x-kubernetes-validations:
            - message: spec.rollout.maxSurge can be 0 only from three replicas
              rule: "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3"
          status:
            description: The etcd cluster as last seen.
            properties:
              backup:
                description: How backups stand, if spec.backup is set.
                properties:
                  lastSnapshot:
                    description: The newest EtcdSnapshot that was verified.
                    type: string
                  lastSnapshotTime:
                    description: When that one was taken.
                    format: date-time
                    type: string
                  message:
                    description: The same for people.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      When the schedule asks for the next. It is in the past while that one is
                      outstanding.
                    format: date-time
                    type: string
                  reason:
                    description: What is wrong with backups, in one CamelCase word. Absent while all is well.
                    type: string
                  warning:
                    description: >-
                      What deserves attention although backups work, such as a store that is
                      unencrypted without saying so.
                    type: string
                type: object
              certificates:
                description: >-
                  When the CAs and the API server's certificate expire. Members' own are in
                  members.
                properties:
                  caExpiry:
                    description: The earlier of the two CAs.
                    format: date-time
                    type: string
                  clientExpiry:
                    description: The one in the API server's Secret.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: Ready sums up the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlane:
                description: The control-plane Machines that use this etcd, sorted by name.
                items:
                  description: One control-plane Machine.
                  properties:
                    certificateExpiry:
                      description: When its etcd client certificate expires.
                      format: date-time
                      type: string
                    following:
                      description: >-
                        True if it follows the members, and false if its API server lists their
                        addresses.
                      type: boolean
                    machine:
                      description: Its name.
                      type: string
                    members:
                      description: The ids of the present members that it is known to know.
                      items:
                        type: string
                      type: array
                  required:
                  - following
                  - machine
                  - members
                  type: object
                type: array
              creationComplete:
                description: True once the cluster has been ready.
                type: boolean
              endpoint:
                description: The same as endpoints, under its name in the 2021 CRD.
                type: string
              endpoints:
                description: The client URLs of the voting members, sorted and joined by commas.
                type: string
              etcdVersion:
                description: The lowest etcd version among the members.
                type: string
              initMachineAddress:
                description: The name of the Secret that holds the client URLs.
                type: string
              initialized:
                description: True once the cluster has formed.
                type: boolean
              members:
                description: etcd's members, sorted by Machine.
                items:
                  description: One etcd member.
                  properties:
                    alarms:
                      description: "The alarms that it has raised: NOSPACE or CORRUPT."
                      items:
                        type: string
                      type: array
                    certificateExpiry:
                      description: When the certificate that it serves expires.
                      format: date-time
                      type: string
                    clientURL:
                      description: Where clients reach it.
                      type: string
                    databaseSize:
                      description: The size of its database file, rounded up to two digits of MiB, such as 120Mi.
                      type: string
                    healthy:
                      description: True if it answers, has a leader and is up to date.
                      type: boolean
                    id:
                      description: The member id, in hexadecimal as etcdctl prints it.
                      type: string
                    leader:
                      description: True for the leader.
                      type: boolean
                    learner:
                      description: True while it catches up and has no vote.
                      type: boolean
                    machine:
                      description: The Machine that it runs on. Absent if there is none.
                      type: string
                    message:
                      description: Why it is not healthy.
                      type: string
                    peerURL:
                      description: Where the other members reach it.
                      type: string
                    unhealthySince:
                      description: Since when it has been failing, as far as that counts towards its replacement.
                      format: date-time
                      type: string
                    version:
                      description: Its etcd version.
                      type: string
                  required:
                  - healthy
                  - id
                  - leader
                  - learner
                  - peerURL
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: >-
                  True while spec.replicas up-to-date members are healthy and published, and any
                  others are only kept for API servers that list them.
                type: boolean
              replicas:
                description: The number of healthy voting members.
                format: int32
                type: integer
              restoredAt:
                description: When it last switched to restored data.
                format: date-time
                type: string
              selector:
                description: The label selector of the cluster's Machines.
                type: string
              upToDateReplicas:
                description: The number of healthy voting members that are not due to be replaced.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: EtcdadmCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1alpha3: v1alpha3
    cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: etcdadmconfigs.bootstrap.cluster.x-k8s.io
spec:
  group: bootstrap.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdadmConfig
    plural: etcdadmconfigs
    shortNames:
    - etcdcfg
    singular: etcdadmconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: The bootstrap configuration of one etcd Machine. An EtcdadmCluster makes these.
        properties:
          spec:
            default: {}
            description: How an etcd host is set up.
            properties:
              advertiseNetworks:
                description: >-
                  Networks in CIDR notation, best first. A member advertises its first address in
                  one of them. By default it advertises the address of its default route.
                items:
                  maxLength: 163840
                  type: string
                maxItems: 16
                type: array
              bottlerocketConfig:
                description: "Unused: Bottlerocket is not supported."
                properties:
                  adminImage:
                    maxLength: 163840
                    type: string
                  boot:
                    properties:
                      bootKernelParameters:
                        additionalProperties:
                          items:
                            maxLength: 163840
                            type: string
                          maxItems: 10000
                          type: array
                        maxProperties: 10000
                        type: object
                    type: object
                  bootstrapImage:
                    maxLength: 163840
                    type: string
                  controlImage:
                    maxLength: 163840
                    type: string
                  customBootstrapContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  customHostContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  etcdImage:
                    maxLength: 163840
                    type: string
                  kernel:
                    properties:
                      sysctlSettings:
                        additionalProperties:
                          maxLength: 163840
                          type: string
                        maxProperties: 10000
                        type: object
                    type: object
                  pauseImage:
                    maxLength: 163840
                    type: string
                type: object
              certBundles:
                description: CAs to add to the host's trust store.
                items:
                  description: CAs to trust.
                  properties:
                    data:
                      description: The certificates, in PEM.
                      maxLength: 10485760
                      type: string
                    name:
                      description: A name for the bundle.
                      maxLength: 163840
                      type: string
                  required:
                  - data
                  - name
                  type: object
                maxItems: 10000
                type: array
              cipherSuites:
                description: >-
                  The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                  commas.
                maxLength: 163840
                type: string
              cloudInitConfig:
                description: Which etcd to install, from where and to where.
                properties:
                  etcdReleaseSHA256:
                    description: >-
                      The archive's SHA-256, in hexadecimal. Without it, a download is checked
                      against the SHA256SUMS beside it.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                      rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                  etcdReleaseURL:
                    description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                    maxLength: 163840
                    type: string
                  installDir:
                    description: The folder for etcd's programs. The default is /opt/bin.
                    maxLength: 163840
                    type: string
                  version:
                    description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              etcdadmBuiltin:
                description: "Unused: Quorate does not run etcdadm."
                type: boolean
              etcdadmInstallCommands:
                description: "Unused: Quorate does not run etcdadm."
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              extraArgs:
                additionalProperties:
                  maxLength: 163840
                  type: string
                description: >-
                  More etcd settings, by flag name, such as heartbeat-interval. Those that
                  Quorate manages are refused.
                maxProperties: 100
                type: object
              files:
                description: Files to write on the host.
                items:
                  description: A file to write on the host.
                  properties:
                    append:
                      description: Add to the file if it exists.
                      type: boolean
                    content:
                      description: The content. Jinja is expanded.
                      maxLength: 10485760
                      type: string
                    contentFrom:
                      description: The content, from a Secret. It is written byte for byte.
                      properties:
                        secret:
                          description: A Secret in the same namespace.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    encoding:
                      description: How the content is encoded. Encoded content is never taken for Jinja.
                      enum:
                      - base64
                      - gzip
                      - gzip+base64
                      type: string
                    owner:
                      description: Its owner, such as root:root. It may be one of the users created here.
                      maxLength: 163840
                      type: string
                    path:
                      description: Its full path.
                      maxLength: 163840
                      type: string
                    permissions:
                      description: Its mode in octal, such as "0640".
                      maxLength: 163840
                      type: string
                  required:
                  - path
                  type: object
                maxItems: 10000
                type: array
              format:
                description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: format must be cloud-config; bottlerocket is not supported
                  rule: self in ['', 'cloud-config']
              ntp:
                description: Time synchronization.
                properties:
                  enabled:
                    description: Set up an NTP client. The default is true.
                    type: boolean
                  servers:
                    description: The servers to ask.
                    items:
                      maxLength: 163840
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              postEtcdadmCommands:
                description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              preEtcdadmCommands:
                description: >-
                  Shell commands that run, as one script, before etcd is installed. Jinja is
                  expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              proxy:
                description: The proxy for etcd's download and for containerd.
                properties:
                  httpProxy:
                    description: The proxy for http URLs.
                    maxLength: 163840
                    type: string
                  httpsProxy:
                    description: The proxy for https URLs.
                    maxLength: 163840
                    type: string
                  noProxy:
                    description: Hosts, domains and networks to reach directly.
                    items:
                      maxLength: 10485760
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              quota:
                description: >-
                  The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                  as 8Gi. etcd's default is 2Gi.
                maxLength: 163840
                x-kubernetes-int-or-string: true
              registryMirror:
                description: A mirror of public.ecr.aws for containerd.
                properties:
                  caCert:
                    description: >-
                      The mirror's CA, in PEM. Without one, its certificate is verified against the
                      host's own CAs.
                    maxLength: 10485760
                    type: string
                  endpoint:
                    description: The mirror's host and port, and optionally a path.
                    maxLength: 163840
                    type: string
                  insecureSkipVerify:
                    description: Do not verify the mirror's certificate. It excludes caCert.
                    type: boolean
                type: object
              users:
                description: Users to create on the host.
                items:
                  description: A user to create on the host.
                  properties:
                    gecos:
                      description: The full name or comment.
                      maxLength: 163840
                      type: string
                    groups:
                      description: Further groups, joined by commas.
                      maxLength: 163840
                      type: string
                    homeDir:
                      description: The home folder.
                      maxLength: 163840
                      type: string
                    inactive:
                      description: Create the account expired, so that nobody can log in to it.
                      type: boolean
                    lockPassword:
                      description: Refuse logins by password. The default is true.
                      type: boolean
                    name:
                      description: The login name.
                      maxLength: 163840
                      type: string
                    passwd:
                      description: The password's hash.
                      maxLength: 163840
                      type: string
                    passwdFrom:
                      description: The password's hash, from a Secret.
                      properties:
                        secret:
                          description: A Secret in the same namespace.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    primaryGroup:
                      description: The primary group.
                      maxLength: 163840
                      type: string
                    shell:
                      description: The login shell.
                      maxLength: 163840
                      type: string
                    sshAuthorizedKeys:
                      description: Public keys that may log in.
                      items:
                        maxLength: 10485760
                        type: string
                      maxItems: 10000
                      type: array
                    sudo:
                      description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                      maxLength: 163840
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 10000
                type: array
              version:
                description: etcd's version, if cloudInitConfig.version is not set.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                    v3.5.16-eks-1-31-7
                  rule: >-
                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            type: object
          status:
            description: Whether the bootstrap data is there.
            properties:
              conditions:
                description: Ready sums up the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dataSecretName:
                description: The Secret with the bootstrap data.
                type: string
              initialization:
                description: The same as ready, in the form of Cluster API's v1beta2 contract.
                properties:
                  dataSecretCreated:
                    description: True once the bootstrap data exists.
                    type: boolean
                type: object
              ready:
                description: True once the bootstrap data exists. It does not change after that.
                type: boolean
            type: object
        title: EtcdadmConfig
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The bootstrap configuration of one etcd Machine. An EtcdadmCluster makes these.
        properties:
          spec:
            default: {}
            description: How an etcd host is set up.
            properties:
              advertiseNetworks:
                description: >-
                  Networks in CIDR notation, best first. A member advertises its first address in
                  one of them. By default it advertises the address of its default route.
                items:
                  maxLength: 163840
                  type: string
                maxItems: 16
                type: array
              bottlerocketConfig:
                description: "Unused: Bottlerocket is not supported."
                properties:
                  adminImage:
                    maxLength: 163840
                    type: string
                  boot:
                    properties:
                      bootKernelParameters:
                        additionalProperties:
                          items:
                            maxLength: 163840
                            type: string
                          maxItems: 10000
                          type: array
                        maxProperties: 10000
                        type: object
                    type: object
                  bootstrapImage:
                    maxLength: 163840
                    type: string
                  controlImage:
                    maxLength: 163840
                    type: string
                  customBootstrapContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  customHostContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  etcdImage:
                    maxLength: 163840
                    type: string
                  kernel:
                    properties:
                      sysctlSettings:
                        additionalProperties:
                          maxLength: 163840
                          type: string
                        maxProperties: 10000
                        type: object
                    type: object
                  pauseImage:
                    maxLength: 163840
                    type: string
                type: object
              certBundles:
                description: CAs to add to the host's trust store.
                items:
                  description: CAs to trust.
                  properties:
                    data:
                      description: The certificates, in PEM.
                      maxLength: 10485760
                      type: string
                    name:
                      description: A name for the bundle.
                      maxLength: 163840
                      type: string
                  required:
                  - data
                  - name
                  type: object
                maxItems: 10000
                type: array
              cipherSuites:
                description: >-
                  The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                  commas.
                maxLength: 163840
                type: string
              cloudInitConfig:
                description: Which etcd to install, from where and to where.
                properties:
                  etcdReleaseSHA256:
                    description: >-
                      The archive's SHA-256, in hexadecimal. Without it, a download is checked
                      against the SHA256SUMS beside it.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                      rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                  etcdReleaseURL:
                    description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                    maxLength: 163840
                    type: string
                  installDir:
                    description: The folder for etcd's programs. The default is /opt/bin.
                    maxLength: 163840
                    type: string
                  version:
                    description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              etcdadmBuiltin:
                description: "Unused: Quorate does not run etcdadm."
                type: boolean
              etcdadmInstallCommands:
                description: "Unused: Quorate does not run etcdadm."
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              extraArgs:
                additionalProperties:
                  maxLength: 163840
                  type: string
                description: >-
                  More etcd settings, by flag name, such as heartbeat-interval. Those that
                  Quorate manages are refused.
                maxProperties: 100
                type: object
              files:
                description: Files to write on the host.
                items:
                  description: A file to write on the host.
                  properties:
                    append:
                      description: Add to the file if it exists.
                      type: boolean
                    content:
                      description: The content. Jinja is expanded.
                      maxLength: 10485760
                      type: string
                    contentFrom:
                      description: The content, from a Secret. It is written byte for byte.
                      properties:
                        secret:
                          description: A Secret in the same namespace.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    encoding:
                      description: How the content is encoded. Encoded content is never taken for Jinja.
                      enum:
                      - base64
                      - gzip
                      - gzip+base64
                      type: string
                    owner:
                      description: Its owner, such as root:root. It may be one of the users created here.
                      maxLength: 163840
                      type: string
                    path:
                      description: Its full path.
                      maxLength: 163840
                      type: string
                    permissions:
                      description: Its mode in octal, such as "0640".
                      maxLength: 163840
                      type: string
                  required:
                  - path
                  type: object
                maxItems: 10000
                type: array
              format:
                description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: format must be cloud-config; bottlerocket is not supported
                  rule: self in ['', 'cloud-config']
              ntp:
                description: Time synchronization.
                properties:
                  enabled:
                    description: Set up an NTP client. The default is true.
                    type: boolean
                  servers:
                    description: The servers to ask.
                    items:
                      maxLength: 163840
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              postEtcdadmCommands:
                description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              preEtcdadmCommands:
                description: >-
                  Shell commands that run, as one script, before etcd is installed. Jinja is
                  expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              proxy:
                description: The proxy for etcd's download and for containerd.
                properties:
                  httpProxy:
                    description: The proxy for http URLs.
                    maxLength: 163840
                    type: string
                  httpsProxy:
                    description: The proxy for https URLs.
                    maxLength: 163840
                    type: string
                  noProxy:
                    description: Hosts, domains and networks to reach directly.
                    items:
                      maxLength: 10485760
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              quota:
                description: >-
                  The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                  as 8Gi. etcd's default is 2Gi.
                maxLength: 163840
                x-kubernetes-int-or-string: true
              registryMirror:
                description: A mirror of public.ecr.aws for containerd.
                properties:
                  caCert:
                    description: >-
                      The mirror's CA, in PEM. Without one, its certificate is verified against the
                      host's own CAs.
                    maxLength: 10485760
                    type: string
                  endpoint:
                    description: The mirror's host and port, and optionally a path.
                    maxLength: 163840
                    type: string
                  insecureSkipVerify:
                    description: Do not verify the mirror's certificate. It excludes caCert.
                    type: boolean
                type: object
              users:
                description: Users to create on the host.
                items:
                  description: A user to create on the host.
                  properties:
                    gecos:
                      description: The full name or comment.
                      maxLength: 163840
                      type: string
                    groups:
                      description: Further groups, joined by commas.
                      maxLength: 163840
                      type: string
                    homeDir:
                      description: The home folder.
                      maxLength: 163840
                      type: string
                    inactive:
                      description: Create the account expired, so that nobody can log in to it.
                      type: boolean
                    lockPassword:
                      description: Refuse logins by password. The default is true.
                      type: boolean
                    name:
                      description: The login name.
                      maxLength: 163840
                      type: string
                    passwd:
                      description: The password's hash.
                      maxLength: 163840
                      type: string
                    passwdFrom:
                      description: The password's hash, from a Secret.
                      properties:
                        secret:
                          description: A Secret in the same namespace.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    primaryGroup:
                      description: The primary group.
                      maxLength: 163840
                      type: string
                    shell:
                      description: The login shell.
                      maxLength: 163840
                      type: string
                    sshAuthorizedKeys:
                      description: Public keys that may log in.
                      items:
                        maxLength: 10485760
                        type: string
                      maxItems: 10000
                      type: array
                    sudo:
                      description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                      maxLength: 163840
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 10000
                type: array
              version:
                description: etcd's version, if cloudInitConfig.version is not set.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                    v3.5.16-eks-1-31-7
                  rule: >-
                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            type: object
          status:
            description: Whether the bootstrap data is there.
            properties:
              conditions:
                description: Ready sums up the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dataSecretName:
                description: The Secret with the bootstrap data.
                type: string
              initialization:
                description: The same as ready, in the form of Cluster API's v1beta2 contract.
                properties:
                  dataSecretCreated:
                    description: True once the bootstrap data exists.
                    type: boolean
                type: object
              ready:
                description: True once the bootstrap data exists. It does not change after that.
                type: boolean
            type: object
        title: EtcdadmConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: quoratecontrolplanes.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateControlPlane
    plural: quoratecontrolplanes
    shortNames:
    - qcp
    singular: quoratecontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      type: integer
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Kubernetes control plane on Machines.
        properties:
          spec:
            description: The control plane that is wanted.
            properties:
              addons:
                description: CoreDNS and kube-proxy. A change replaces no Machine.
                properties:
                  coreDNS:
                    description: >-
                      The cluster's DNS. Once it is there, only its image and its role are kept in
                      step.
                    properties:
                      enabled:
                        description: The default is true.
                        type: boolean
                      imageRepository:
                        description: Where the image called coredns is. The default is that of the other images.
                        maxLength: 16384
                        type: string
                      imageTag:
                        description: The default is the one that kubeadm has for the control plane's version.
                        maxLength: 16384
                        type: string
                    type: object
                  kubeProxy:
                    description: The Service proxy. Its image follows the control plane's version.
                    properties:
                      configuration:
                        description: Fields of a KubeProxyConfiguration, such as mode.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      enabled:
                        description: The default is true.
                        type: boolean
                    type: object
                type: object
              backup:
                description: Snapshots of stacked or dedicated etcd. A change replaces no Machine.
                properties:
                  retention:
                    description: How many of those that Quorate took by itself are kept.
                    properties:
                      count:
                        description: How many to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: Also delete those that are this much older than the newest.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: "When to take one: a cron expression in UTC, such as \"0 */6 * * *\" or \"@daily\"."
                    maxLength: 128
                    type: string
                  store:
                    description: Where snapshots go. With a store, one is also taken before each upgrade.
                    properties:
                      encryption:
                        description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: Public keys, which start with age1. They are enough to take snapshots.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              A Secret with files of age-keygen, under any keys. A restore needs it.
                              Snapshots are encrypted to its keys too.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that the manager has mounted.
                        properties:
                          path:
                            description: >-
                              Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                              default is that folder itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Quorate sets this on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. It removes it once
                          the store has one of them.
                        type: boolean
                      s3:
                        description: A bucket of S3, or of a server that speaks its protocol.
                        properties:
                          bucket:
                            description: Its name. It must exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                              and some servers refuse. By default AWS gets one, and another server only if it
                              refuses an upload without.
                            type: boolean
                          endpoint:
                            description: The server's URL, such as https://s3.example:9000. The default is AWS.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: What every key starts with, such as etcd/production.
                            maxLength: 512
                            type: string
                          region:
                            description: The bucket's region. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                              AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Puts the bucket in the host name and not in the path, for servers that take
                              only that.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Set this to true to store snapshots in the clear. Whoever reads the store can
                          then read the cluster's Secrets.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              etcd:
                description: "Where the cluster's data is: in at most one of four places, which cannot be changed. The default is stacked."
                maxProperties: 1
                properties:
                  clusterRef:
                    description: An EtcdadmCluster of the same Cluster, which you create.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  dedicated:
                    description: An EtcdadmCluster that the control plane creates, keeps in step and deletes.
                    properties:
                      certificates:
                        description: How long new certificates last, and when the CAs are replaced.
                        properties:
                          clientValiditySeconds:
                            description: >-
                              For the API server. Its Secret is renewed when two thirds of this are left, and
                              a control-plane Machine is replaced when one third is. The default is a year.
                            format: int32
                            maximum: 2147483647
                            minimum: 60.0
                            type: integer
                          memberValiditySeconds:
                            description: >-
                              For members. A Machine is replaced when a third of this is left. The default is
                              a year.
                            format: int32
                            maximum: 2147483647
                            minimum: 60.0
                            type: integer
                          rotateCAAfter:
                            description: >-
                              Once this time has passed, etcd's CAs are replaced if they were made before it.
                              That replaces every etcd and control-plane Machine three times.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                        type: object
                      etcdadmConfigSpec:
                        description: How each host is set up.
                        properties:
                          advertiseNetworks:
                            description: >-
                              Networks in CIDR notation, best first. A member advertises its first address in
                              one of them. By default it advertises the address of its default route.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          bottlerocketConfig:
                            description: "Unused: Bottlerocket is not supported."
                            properties:
                              adminImage:
                                maxLength: 16384
                                type: string
                              boot:
                                properties:
                                  bootKernelParameters:
                                    additionalProperties:
                                      items:
                                        maxLength: 16384
                                        type: string
                                      maxItems: 1000
                                      type: array
                                    maxProperties: 1000
                                    type: object
                                type: object
                              bootstrapImage:
                                maxLength: 16384
                                type: string
                              controlImage:
                                maxLength: 16384
                                type: string
                              customBootstrapContainers:
                                items:
                                  properties:
                                    essential:
                                      type: boolean
                                    image:
                                      maxLength: 16384
                                      type: string
                                    mode:
                                      maxLength: 16384
                                      type: string
                                    name:
                                      maxLength: 16384
                                      type: string
                                    superpowered:
                                      type: boolean
                                    userData:
                                      maxLength: 1048576
                                      type: string
                                  type: object
                                maxItems: 1000
                                type: array
                              customHostContainers:
                                items:
                                  properties:
                                    essential:
                                      type: boolean
                                    image:
                                      maxLength: 16384
                                      type: string
                                    mode:
                                      maxLength: 16384
                                      type: string
                                    name:
                                      maxLength: 16384
                                      type: string
                                    superpowered:
                                      type: boolean
                                    userData:
                                      maxLength: 1048576
                                      type: string
                                  type: object
                                maxItems: 1000
                                type: array
                              etcdImage:
                                maxLength: 16384
                                type: string
                              kernel:
                                properties:
                                  sysctlSettings:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    maxProperties: 1000
                                    type: object
                                type: object
                              pauseImage:
                                maxLength: 16384
                                type: string
                            type: object
                          certBundles:
                            description: CAs to add to the host's trust store.
                            items:
                              description: CAs to trust.
                              properties:
                                data:
                                  description: The certificates, in PEM.
                                  maxLength: 1048576
                                  type: string
                                name:
                                  description: A name for the bundle.
                                  maxLength: 16384
                                  type: string
                              required:
                              - data
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          cipherSuites:
                            description: >-
                              The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                              commas.
                            maxLength: 16384
                            type: string
                          cloudInitConfig:
                            description: Which etcd to install, from where and to where.
                            properties:
                              etcdReleaseSHA256:
                                description: >-
                                  The archive's SHA-256, in hexadecimal. Without it, a download is checked
                                  against the SHA256SUMS beside it.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                                  rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                              etcdReleaseURL:
                                description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                                maxLength: 16384
                                type: string
                              installDir:
                                description: The folder for etcd's programs. The default is /opt/bin.
                                maxLength: 16384
                                type: string
                              version:
                                description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                                    v3.5.16-eks-1-31-7
                                  rule: >-
                                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                            type: object
                          etcdadmBuiltin:
                            description: "Unused: Quorate does not run etcdadm."
                            type: boolean
                          etcdadmInstallCommands:
                            description: "Unused: Quorate does not run etcdadm."
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          extraArgs:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: >-
                              More etcd settings, by flag name, such as heartbeat-interval. Those that
                              Quorate manages are refused.
                            maxProperties: 100
                            type: object
                          files:
                            description: Files to write on the host.
                            items:
                              description: A file to write on the host.
                              properties:
                                append:
                                  description: Add to the file if it exists.
                                  type: boolean
                                content:
                                  description: The content. Jinja is expanded.
                                  maxLength: 1048576
                                  type: string
                                contentFrom:
                                  description: The content, from a Secret. It is written byte for byte.
                                  properties:
                                    secret:
                                      description: A Secret in the same namespace.
                                      properties:
                                        key:
                                          description: The key in its data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: How the content is encoded. Encoded content is never taken for Jinja.
                                  enum:
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: Its owner, such as root:root. It may be one of the users created here.
                                  maxLength: 16384
                                  type: string
                                path:
                                  description: Its full path.
                                  maxLength: 16384
                                  type: string
                                permissions:
                                  description: Its mode in octal, such as "0640".
                                  maxLength: 16384
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 1000
                            type: array
                          format:
                            description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: format must be cloud-config; bottlerocket is not supported
                              rule: self in ['', 'cloud-config']
                          ntp:
                            description: Time synchronization.
                            properties:
                              enabled:
                                description: Set up an NTP client. The default is true.
                                type: boolean
                              servers:
                                description: The servers to ask.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          postEtcdadmCommands:
                            description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          preEtcdadmCommands:
                            description: >-
                              Shell commands that run, as one script, before etcd is installed. Jinja is
                              expanded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          proxy:
                            description: The proxy for etcd's download and for containerd.
                            properties:
                              httpProxy:
                                description: The proxy for http URLs.
                                maxLength: 16384
                                type: string
                              httpsProxy:
                                description: The proxy for https URLs.
                                maxLength: 16384
                                type: string
                              noProxy:
                                description: Hosts, domains and networks to reach directly.
                                items:
                                  maxLength: 1048576
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          quota:
                            description: >-
                              The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                              as 8Gi. etcd's default is 2Gi.
                            maxLength: 16384
                            x-kubernetes-int-or-string: true
                          registryMirror:
                            description: A mirror of public.ecr.aws for containerd.
                            properties:
                              caCert:
                                description: >-
                                  The mirror's CA, in PEM. Without one, its certificate is verified against the
                                  host's own CAs.
                                maxLength: 1048576
                                type: string
                              endpoint:
                                description: The mirror's host and port, and optionally a path.
                                maxLength: 16384
                                type: string
                              insecureSkipVerify:
                                description: Do not verify the mirror's certificate. It excludes caCert.
                                type: boolean
                            type: object
                          users:
                            description: Users to create on the host.
                            items:
                              description: A user to create on the host.
                              properties:
                                gecos:
                                  description: The full name or comment.
                                  maxLength: 16384
                                  type: string
                                groups:
                                  description: Further groups, joined by commas.
                                  maxLength: 16384
                                  type: string
                                homeDir:
                                  description: The home folder.
                                  maxLength: 16384
                                  type: string
                                inactive:
                                  description: Create the account expired, so that nobody can log in to it.
                                  type: boolean
                                lockPassword:
                                  description: Refuse logins by password. The default is true.
                                  type: boolean
                                name:
                                  description: The login name.
                                  maxLength: 16384
                                  type: string
                                passwd:
                                  description: The password's hash.
                                  maxLength: 16384
                                  type: string
                                passwdFrom:
                                  description: The password's hash, from a Secret.
                                  properties:
                                    secret:
                                      description: A Secret in the same namespace.
                                      properties:
                                        key:
                                          description: The key in its data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                primaryGroup:
                                  description: The primary group.
                                  maxLength: 16384
                                  type: string
                                shell:
                                  description: The login shell.
                                  maxLength: 16384
                                  type: string
                                sshAuthorizedKeys:
                                  description: Public keys that may log in.
                                  items:
                                    maxLength: 1048576
                                    type: string
                                  maxItems: 1000
                                  type: array
                                sudo:
                                  description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                                  maxLength: 16384
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          version:
                            description: etcd's version, if cloudInitConfig.version is not set.
                            maxLength: 128
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                version must be an etcd version from 3.4 on, such as 3.6.17 or
                                v3.5.16-eks-1-31-7
                              rule: >-
                                self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                        type: object
                      infrastructureRef:
                        description: The machine template. The default is the control plane's.
                        properties:
                          apiGroup:
                            description: Its API group, without a version.
                            maxLength: 16384
                            type: string
                          kind:
                            description: Its kind.
                            maxLength: 16384
                            type: string
                          name:
                            description: Its name.
                            maxLength: 16384
                            type: string
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      machineTemplate:
                        description: Labels, annotations and timeouts for the Machines.
                        properties:
                          metadata:
                            description: For each Machine, its infrastructure machine and its EtcdadmConfig.
                            properties:
                              annotations:
                                additionalProperties:
                                  maxLength: 1048576
                                  type: string
                                description: Annotations. Those that Quorate or Cluster API set are refused.
                                maxProperties: 1000
                                type: object
                              labels:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: Labels. Those that Quorate or Cluster API set are refused.
                                maxProperties: 1000
                                type: object
                            type: object
                          spec:
                            description: For each Machine's spec.
                            properties:
                              deletion:
                                description: >-
                                  Limits on Cluster API's steps in deleting a Machine. They matter only if you
                                  make its host a Node.
                                properties:
                                  nodeDeletionTimeoutSeconds:
                                    description: How long to try to delete it.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeDrainTimeoutSeconds:
                                    description: How long to drain the Node.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeVolumeDetachTimeoutSeconds:
                                    description: How long to wait for its volumes to be detached.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                            type: object
                        type: object
                      remediation:
                        description: When Machines that have failed are replaced.
                        properties:
                          startupTimeoutSeconds:
                            description: >-
                              How long a new Machine's host may take to appear. The default is 1200, and 0 is
                              for ever.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          unhealthyTimeoutSeconds:
                            description: >-
                              How long a member may be unhealthy, or a joiner take to catch up. The default
                              is 300, and 0 is for ever.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                      replicas:
                        description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                        enum:
                        - 1
                        - 3
                        - 5
                        - 7
                        - 9
                        format: int32
                        type: integer
                      rollout:
                        description: How Machines are replaced.
                        properties:
                          after:
                            description: Once this time has passed, Machines that were created before it are replaced.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                          maxSurge:
                            description: >-
                              How many Machines may exist beyond spec.replicas. They boot together and join
                              one at a time. The default is 1.
                            format: int32
                            maximum: 9.0
                            minimum: 0.0
                            type: integer
                        type: object
                      version:
                        description: >-
                          The Kubernetes version of the Machines, by which some providers pick an image.
                          By default each new Machine gets the control plane's present version, and an
                          upgrade of Kubernetes alone replaces none.
                        maxLength: 16384
                        type: string
                    type: object
                  external:
                    description: An etcd that you run.
                    properties:
                      endpoints:
                        description: >-
                          The members' client URLs, such as https://etcd-1.example:2379. A change
                          replaces the Machines.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 9
                        minItems: 1
                        type: array
                    required:
                    - endpoints
                    type: object
                  stacked:
                    description: A member on each control-plane host.
                    properties:
                      advertiseNetworks:
                        description: >-
                          Networks in CIDR notation, best first. A member advertises its first address in
                          one of them.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 16
                        type: array
                      certificates:
                        description: When etcd's CAs are replaced.
                        properties:
                          rotateCAAfter:
                            description: >-
                              Once this time has passed, etcd's CAs are replaced if they were made before it.
                              That replaces every etcd and control-plane Machine three times.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                        type: object
                      cipherSuites:
                        description: >-
                          The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                          commas.
                        maxLength: 16384
                        type: string
                      etcdReleaseSHA256:
                        description: >-
                          The archive's SHA-256, in hexadecimal. Without it, a download is checked
                          against the SHA256SUMS beside it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                      etcdReleaseURL:
                        description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                        maxLength: 16384
                        type: string
                      extraArgs:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: More etcd settings, by flag name. Those that Quorate manages are refused.
                        maxProperties: 100
                        type: object
                      installDir:
                        description: The folder for etcd's programs. The default is /opt/bin.
                        maxLength: 16384
                        type: string
                      quota:
                        description: >-
                          The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                          as 8Gi. etcd's default is 2Gi.
                        maxLength: 16384
                        x-kubernetes-int-or-string: true
                      version:
                        description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                            v3.5.16-eks-1-31-7
                          rule: >-
                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                    type: object
                type: object
              kubeadmConfigSpec:
                description: How each host is set up. A change replaces the Machines.
                properties:
                  bootCommands:
                    description: Shell commands that run early in every boot.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  clusterConfiguration:
                    description: The components' settings. Networks and the endpoint come from the Cluster.
                    properties:
                      apiServer:
                        description: The API server's.
                        properties:
                          certSANs:
                            description: More names and addresses for its certificate.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 1000
                            type: array
                          extraArgs:
                            description: More flags, or other values for kubeadm's.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraEnvs:
                            description: More environment variables.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraVolumes:
                            description: Files and folders of the host for its pod.
                            items:
                              description: A file or folder of the host.
                              properties:
                                hostPath:
                                  description: Where it is on the host.
                                  maxLength: 16384
                                  type: string
                                mountPath:
                                  description: Where it is in the pod.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: A name for it in the pod.
                                  maxLength: 16384
                                  type: string
                                pathType:
                                  description: What must be there, such as File or DirectoryOrCreate.
                                  maxLength: 16384
                                  type: string
                                readOnly:
                                  description: The default is false.
                                  type: boolean
                              required:
                              - hostPath
                              - mountPath
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                      certificateValidityPeriodDays:
                        description: How long a host's certificates last. The default is 365.
                        format: int32
                        maximum: 1095.0
                        minimum: 1.0
                        type: integer
                      controllerManager:
                        description: The controller manager's.
                        properties:
                          extraArgs:
                            description: More flags, or other values for kubeadm's.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraEnvs:
                            description: More environment variables.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraVolumes:
                            description: Files and folders of the host for its pod.
                            items:
                              description: A file or folder of the host.
                              properties:
                                hostPath:
                                  description: Where it is on the host.
                                  maxLength: 16384
                                  type: string
                                mountPath:
                                  description: Where it is in the pod.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: A name for it in the pod.
                                  maxLength: 16384
                                  type: string
                                pathType:
                                  description: What must be there, such as File or DirectoryOrCreate.
                                  maxLength: 16384
                                  type: string
                                readOnly:
                                  description: The default is false.
                                  type: boolean
                              required:
                              - hostPath
                              - mountPath
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                      dns:
                        description: "Refused: KubeadmControlPlane's dns is spec.addons.coreDNS here."
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: KubeadmControlPlane's dns is spec.addons.coreDNS here
                          rule: "false"
                      encryptionAlgorithm:
                        description: The kind of key for a host's certificates. The default is RSA-2048.
                        enum:
                        - ECDSA-P256
                        - ECDSA-P384
                        - RSA-2048
                        - RSA-3072
                        - RSA-4096
                        type: string
                      etcd:
                        description: "Refused: KubeadmControlPlane's etcd is spec.etcd here."
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: KubeadmControlPlane's etcd is spec.etcd here
                          rule: "false"
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: kubeadm's own feature gates. A component's go in its extraArgs.
                        maxProperties: 1000
                        type: object
                      imageRepository:
                        description: Where the images are. The default is registry.k8s.io.
                        maxLength: 16384
                        type: string
                      scheduler:
                        description: The scheduler's.
                        properties:
                          extraArgs:
                            description: More flags, or other values for kubeadm's.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraEnvs:
                            description: More environment variables.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraVolumes:
                            description: Files and folders of the host for its pod.
                            items:
                              description: A file or folder of the host.
                              properties:
                                hostPath:
                                  description: Where it is on the host.
                                  maxLength: 16384
                                  type: string
                                mountPath:
                                  description: Where it is in the pod.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: A name for it in the pod.
                                  maxLength: 16384
                                  type: string
                                pathType:
                                  description: What must be there, such as File or DirectoryOrCreate.
                                  maxLength: 16384
                                  type: string
                                readOnly:
                                  description: The default is false.
                                  type: boolean
                              required:
                              - hostPath
                              - mountPath
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                    type: object
                  diskSetup:
                    description: Partitions and file systems to make.
                    properties:
                      filesystems:
                        description: File systems.
                        items:
                          description: A file system.
                          properties:
                            device:
                              description: The disk.
                              maxLength: 16384
                              type: string
                            extraOpts:
                              description: More arguments for mkfs.
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            filesystem:
                              description: Its type, such as ext4.
                              maxLength: 16384
                              type: string
                            label:
                              description: Its label.
                              maxLength: 16384
                              type: string
                            overwrite:
                              description: Replace a file system that is there already.
                              type: boolean
                            partition:
                              description: A partition's number, or auto, any or none.
                              maxLength: 16384
                              type: string
                            replaceFS:
                              description: Replace only a file system of this type.
                              maxLength: 16384
                              type: string
                          required:
                          - device
                          - filesystem
                          type: object
                        maxItems: 1000
                        type: array
                      partitions:
                        description: Partition tables.
                        items:
                          description: A disk's partition table.
                          properties:
                            device:
                              description: The disk.
                              maxLength: 16384
                              type: string
                            layout:
                              description: True for one partition over the whole disk, and false for none.
                              type: boolean
                            overwrite:
                              description: Replace a table or file system that is there already.
                              type: boolean
                            tableType:
                              description: mbr, the default, or gpt.
                              enum:
                              - mbr
                              - gpt
                              type: string
                          required:
                          - device
                          - layout
                          type: object
                        maxItems: 1000
                        type: array
                    type: object
                  files:
                    description: Files to write on the host, such as static pods and kubeadm's patches.
                    items:
                      description: A file to write on the host.
                      properties:
                        append:
                          description: Add to the file if it exists.
                          type: boolean
                        content:
                          description: The content. Jinja is expanded.
                          maxLength: 1048576
                          type: string
                        contentFrom:
                          description: The content, from a Secret. It is written byte for byte.
                          properties:
                            secret:
                              description: A Secret in the same namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        encoding:
                          description: How the content is encoded. Encoded content is never taken for Jinja.
                          enum:
                          - base64
                          - gzip
                          - gzip+base64
                          type: string
                        owner:
                          description: Its owner, such as root:root. It may be one of the users created here.
                          maxLength: 16384
                          type: string
                        path:
                          description: Its full path.
                          maxLength: 16384
                          type: string
                        permissions:
                          description: Its mode in octal, such as "0640".
                          maxLength: 16384
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  format:
                    description: The format of the bootstrap data. Only cloud-config is supported.
                    enum:
                    - cloud-config
                    type: string
                  initConfiguration:
                    description: Each host's own settings. Every host uses these, not only the first.
                    properties:
                      localAPIEndpoint:
                        description: Where the host's API server listens.
                        properties:
                          advertiseAddress:
                            description: The default is the address of the default route.
                            maxLength: 16384
                            type: string
                          bindPort:
                            description: The default is the Cluster's clusterNetwork.apiServerPort, or else 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                      nodeRegistration:
                        description: How the host becomes a Node.
                        properties:
                          criSocket:
                            description: The container runtime's socket, if kubeadm cannot tell.
                            maxLength: 16384
                            type: string
                          ignorePreflightErrors:
                            description: Checks of kubeadm's that may fail.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 1000
                            type: array
                          imagePullPolicy:
                            description: Always, IfNotPresent or Never.
                            enum:
                            - Always
                            - IfNotPresent
                            - Never
                            type: string
                          imagePullSerial:
                            description: Pull one image at a time. The default is true.
                            type: boolean
                          kubeletExtraArgs:
                            description: More flags for the kubelet.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          name:
                            description: The Node's name. The default is the host's.
                            maxLength: 16384
                            type: string
                          taints:
                            description: In place of the control plane's usual taint. An empty list gives none.
                            items:
                              description: A Node's taint.
                              properties:
                                effect:
                                  description: NoSchedule, PreferNoSchedule or NoExecute.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: Its key.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                      patches:
                        description: Patches for the static pods and the kubelet's configuration.
                        properties:
                          directory:
                            description: The folder on the host that holds them. Put them there with files.
                            maxLength: 16384
                            type: string
                        type: object
                      skipPhases:
                        description: Any of preflight, addon, addon/coredns and addon/kube-proxy.
                        items:
                          enum:
                          - preflight
                          - addon
                          - addon/coredns
                          - addon/kube-proxy
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  joinConfiguration:
                    description: "Unused: no host runs kubeadm join."
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kubeletConfiguration:
                    description: >-
                      Fields of a KubeletConfiguration, for these hosts and for workers that join
                      from now on.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mounts:
                    description: What to mount, each as the fields of an fstab line.
                    items:
                      items:
                        maxLength: 16384
                        type: string
                      maxItems: 1000
                      type: array
                    maxItems: 1000
                    type: array
                  ntp:
                    description: Time synchronization.
                    properties:
                      enabled:
                        description: Set up an NTP client. The default is true.
                        type: boolean
                      servers:
                        description: The servers to ask.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  postKubeadmCommands:
                    description: Shell commands that run, as one script, once the host is a Node.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  preKubeadmCommands:
                    description: Shell commands that run, as one script, before etcd and kubeadm.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  users:
                    description: Users to create on the host.
                    items:
                      description: A user to create on the host.
                      properties:
                        gecos:
                          description: The full name or comment.
                          maxLength: 16384
                          type: string
                        groups:
                          description: Further groups, joined by commas.
                          maxLength: 16384
                          type: string
                        homeDir:
                          description: The home folder.
                          maxLength: 16384
                          type: string
                        inactive:
                          description: Create the account expired, so that nobody can log in to it.
                          type: boolean
                        lockPassword:
                          description: Refuse logins by password. The default is true.
                          type: boolean
                        name:
                          description: The login name.
                          maxLength: 16384
                          type: string
                        passwd:
                          description: The password's hash.
                          maxLength: 16384
                          type: string
                        passwdFrom:
                          description: The password's hash, from a Secret.
                          properties:
                            secret:
                              description: A Secret in the same namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        primaryGroup:
                          description: The primary group.
                          maxLength: 16384
                          type: string
                        shell:
                          description: The login shell.
                          maxLength: 16384
                          type: string
                        sshAuthorizedKeys:
                          description: Public keys that may log in.
                          items:
                            maxLength: 1048576
                            type: string
                          maxItems: 1000
                          type: array
                        sudo:
                          description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                          maxLength: 16384
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                type: object
              machineTemplate:
                description: What Machines are made from.
                properties:
                  metadata:
                    description: For each Machine and its infrastructure machine. They change in place.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Annotations. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Labels. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: For each Machine's spec. All but infrastructureRef change in place.
                    properties:
                      deletion:
                        description: Limits on Cluster API's steps in deleting a Machine.
                        properties:
                          nodeDeletionTimeoutSeconds:
                            description: How long to try to delete it.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeDrainTimeoutSeconds:
                            description: How long to drain the Node.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeVolumeDetachTimeoutSeconds:
                            description: How long to wait for its volumes to be detached.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                      infrastructureRef:
                        description: The infrastructure provider's machine template, in this namespace.
                        properties:
                          apiGroup:
                            description: Its API group, without a version.
                            maxLength: 16384
                            type: string
                          kind:
                            description: Its kind.
                            maxLength: 16384
                            type: string
                          name:
                            description: Its name.
                            maxLength: 16384
                            type: string
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      readinessGates:
                        description: More conditions that count towards a Machine's Ready.
                        items:
                          description: A condition that counts towards a Machine's Ready.
                          properties:
                            conditionType:
                              description: The condition's type.
                              maxLength: 16384
                              type: string
                            polarity:
                              description: Positive, the default, if the condition is normally true, and Negative if false.
                              enum:
                              - Positive
                              - Negative
                              type: string
                          required:
                          - conditionType
                          type: object
                        maxItems: 28
                        type: array
                        x-kubernetes-list-map-keys:
                        - conditionType
                        x-kubernetes-list-type: map
                      taints:
                        description: >-
                          Taints for the Nodes. They need Cluster API's feature gate
                          MachineTaintPropagation.
                        items:
                          description: A taint that Cluster API puts on a Machine's Node.
                          properties:
                            effect:
                              description: NoSchedule, PreferNoSchedule or NoExecute.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: Its key.
                              maxLength: 16384
                              type: string
                            propagation:
                              description: Always, or only OnInitialization.
                              enum:
                              - Always
                              - OnInitialization
                              type: string
                            value:
                              description: Its value.
                              maxLength: 1048576
                              type: string
                          required:
                          - effect
                          - key
                          - propagation
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - key
                        - effect
                        x-kubernetes-list-type: map
                    required:
                    - infrastructureRef
                    type: object
                required:
                - spec
                type: object
              remediation:
                description: When Machines that have failed are replaced, even without a MachineHealthCheck.
                properties:
                  startupTimeoutSeconds:
                    description: >-
                      How long a new Machine's host may take to appear. The default is 1200, and 0 is
                      for ever.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  unhealthyTimeoutSeconds:
                    description: >-
                      How long a host may be silent, or its stacked member unhealthy. The default is
                      300, and 0 is for ever.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                default: 1
                description: The number of Machines, from 1 to 9. With stacked etcd it is odd.
                format: int32
                maximum: 9.0
                minimum: 1.0
                type: integer
              rollout:
                description: How Machines are replaced.
                properties:
                  after:
                    description: Once this time has passed, Machines that were created before it are replaced.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  before:
                    description: What Machines are replaced ahead of.
                    properties:
                      certificatesExpiryDays:
                        description: >-
                          A Machine is replaced this long before its certificates expire. The default is
                          a third of their life, and the most that counts is two thirds.
                        format: int32
                        maximum: 2147483647
                        minimum: 1.0
                        type: integer
                    type: object
                  maxSurge:
                    description: >-
                      How many Machines may exist beyond spec.replicas. They boot together. The
                      default is 1.
                    format: int32
                    maximum: 9.0
                    minimum: 0.0
                    type: integer
                  strategy:
                    description: "Refused: KubeadmControlPlane's strategy is spec.rollout.maxSurge here."
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: KubeadmControlPlane's strategy is spec.rollout.maxSurge here
                      rule: "false"
                type: object
              version:
                description: The Kubernetes version, from v1.31 on. It goes up one minor at a time.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: spec.version must be a Kubernetes version from v1.31 on, such as v1.34.3
                  rule: >-
                    self.matches('^\\s*v?1[.](3[1-9]|[4-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?\\s*$')
            required:
            - version
            - machineTemplate
            type: object
            x-kubernetes-validations:
            - message: spec.rollout.maxSurge can be 0 only from three replicas
              rule: "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3"
            - message: spec.replicas must be odd with stacked etcd
              rule: >-
                self.replicas % 2 == 1 || (has(self.etcd) && has(self.etcd.clusterRef)) ||
                (has(self.etcd) && has(self.etcd.dedicated)) || (has(self.etcd) &&
                has(self.etcd.external))
            - message: >-
                spec.backup is for stacked and dedicated etcd; with spec.etcd.clusterRef, set
                it on the EtcdadmCluster
              rule: "!has(self.backup) || !((has(self.etcd) && has(self.etcd.clusterRef)) || (has(self.etcd) && has(self.etcd.external)))"
            - message: >-
                spec.etcd cannot be changed to another etcd, which would not have the cluster's
                data
              rule: >-
                (has(self.etcd) && has(self.etcd.clusterRef)) == (has(oldSelf.etcd) &&
                has(oldSelf.etcd.clusterRef)) && (has(self.etcd) && has(self.etcd.dedicated)) ==
                (has(oldSelf.etcd) && has(oldSelf.etcd.dedicated)) && (has(self.etcd) &&
                has(self.etcd.external)) == (has(oldSelf.etcd) && has(oldSelf.etcd.external)) &&
                (!(has(self.etcd) && has(self.etcd.clusterRef)) || self.etcd.clusterRef ==
                oldSelf.etcd.clusterRef)
          status:
            description: The control plane as last seen.
            properties:
              availableReplicas:
                description: The number of Machines that are Available.
                format: int32
                type: integer
              backup:
                description: How backups stand, if spec.backup is set and etcd is stacked.
                properties:
                  lastSnapshot:
                    description: The newest EtcdSnapshot that was verified.
                    type: string
                  lastSnapshotTime:
                    description: When that one was taken.
                    format: date-time
                    type: string
                  message:
                    description: The same for people.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      When the schedule asks for the next. It is in the past while that one is
                      outstanding.
                    format: date-time
                    type: string
                  reason:
                    description: What is wrong with backups, in one CamelCase word. Absent while all is well.
                    type: string
                  warning:
                    description: >-
                      What deserves attention although backups work, such as a store that is
                      unencrypted without saying so.
                    type: string
                type: object
              conditions:
                description: Available says whether the API works, and Ready whether all is as wanted.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              etcd:
                description: etcd, wherever it runs.
                properties:
                  endpoints:
                    description: The client URLs.
                    items:
                      type: string
                    type: array
                  members:
                    description: The members or, for an external etcd, what answers at each endpoint.
                    items:
                      description: One etcd member.
                      properties:
                        alarms:
                          description: "The alarms that it has raised: NOSPACE or CORRUPT."
                          items:
                            type: string
                          type: array
                        certificateExpiry:
                          description: When the certificate that it serves expires.
                          format: date-time
                          type: string
                        clientURL:
                          description: Where clients reach it.
                          type: string
                        databaseSize:
                          description: The size of its database file, rounded up to two digits of MiB, such as 120Mi.
                          type: string
                        healthy:
                          description: True if it answers, has a leader and is up to date.
                          type: boolean
                        id:
                          description: The member id, in hexadecimal as etcdctl prints it.
                          type: string
                        leader:
                          description: True for the leader.
                          type: boolean
                        learner:
                          description: True while it catches up and has no vote.
                          type: boolean
                        machine:
                          description: The Machine that it runs on. Absent if there is none.
                          type: string
                        message:
                          description: Why it is not healthy.
                          type: string
                        peerURL:
                          description: Where the other members reach it.
                          type: string
                        unhealthySince:
                          description: Since when it has been failing, as far as that counts towards its replacement.
                          format: date-time
                          type: string
                        version:
                          description: Its etcd version.
                          type: string
                      required:
                      - healthy
                      - id
                      - leader
                      - learner
                      - peerURL
                      type: object
                    type: array
                type: object
              initialization:
                description: Milestones that Cluster API waits for.
                properties:
                  controlPlaneInitialized:
                    description: True once the API has answered and workers can join.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: The number of Machines that are Ready.
                format: int32
                type: integer
              replicas:
                description: The number of Machines, those that are being deleted included.
                format: int32
                type: integer
              selector:
                description: The label selector of the Machines.
                type: string
              upToDateReplicas:
                description: The number of Machines that are not due to be replaced.
                format: int32
                type: integer
              version:
                description: The lowest Kubernetes version that runs.
                type: string
              versions:
                description: The versions that run, oldest first.
                items:
                  description: The Machines of one version.
                  properties:
                    replicas:
                      description: How many Machines run it.
                      format: int32
                      type: integer
                    version:
                      description: A Kubernetes version.
                      type: string
                  required:
                  - replicas
                  - version
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - version
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: QuorateControlPlane
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: quoratecontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateControlPlaneTemplate
    plural: quoratecontrolplanetemplates
    shortNames:
    - qcpt
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A QuorateControlPlane for a ClusterClass.
        properties:
          spec:
            description: The template.
            properties:
              template:
                description: What a control plane is made from.
                properties:
                  metadata:
                    description: For the control plane.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Annotations. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Labels. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: The control plane that is wanted.
                    properties:
                      addons:
                        description: CoreDNS and kube-proxy. A change replaces no Machine.
                        properties:
                          coreDNS:
                            description: >-
                              The cluster's DNS. Once it is there, only its image and its role are kept in
                              step.
                            properties:
                              enabled:
                                description: The default is true.
                                type: boolean
                              imageRepository:
                                description: Where the image called coredns is. The default is that of the other images.
                                maxLength: 16384
                                type: string
                              imageTag:
                                description: The default is the one that kubeadm has for the control plane's version.
                                maxLength: 16384
                                type: string
                            type: object
                          kubeProxy:
                            description: The Service proxy. Its image follows the control plane's version.
                            properties:
                              configuration:
                                description: Fields of a KubeProxyConfiguration, such as mode.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              enabled:
                                description: The default is true.
                                type: boolean
                            type: object
                        type: object
                      backup:
                        description: Snapshots of stacked or dedicated etcd. A change replaces no Machine.
                        properties:
                          retention:
                            description: How many of those that Quorate took by itself are kept.
                            properties:
                              count:
                                description: How many to keep. The default is 10.
                                format: int32
                                maximum: 1000.0
                                minimum: 1.0
                                type: integer
                              maxAgeDays:
                                description: Also delete those that are this much older than the newest.
                                format: int32
                                maximum: 36500.0
                                minimum: 1.0
                                type: integer
                            type: object
                          schedule:
                            description: "When to take one: a cron expression in UTC, such as \"0 */6 * * *\" or \"@daily\"."
                            maxLength: 128
                            type: string
                          store:
                            description: Where snapshots go. With a store, one is also taken before each upgrade.
                            properties:
                              encryption:
                                description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                                minProperties: 1
                                properties:
                                  recipients:
                                    description: Public keys, which start with age1. They are enough to take snapshots.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 16
                                    type: array
                                  secretName:
                                    description: >-
                                      A Secret with files of age-keygen, under any keys. A restore needs it.
                                      Snapshots are encrypted to its keys too.
                                    maxLength: 253
                                    type: string
                                type: object
                              folder:
                                description: A folder on a volume that the manager has mounted.
                                properties:
                                  path:
                                    description: >-
                                      Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                                      default is that folder itself.
                                    maxLength: 512
                                    type: string
                                type: object
                              legacyUnencrypted:
                                description: >-
                                  Quorate sets this on a store that an earlier release accepted with neither
                                  encryption nor unencrypted, so that the object can still be moved. It removes it once
                                  the store has one of them.
                                type: boolean
                              s3:
                                description: A bucket of S3, or of a server that speaks its protocol.
                                properties:
                                  bucket:
                                    description: Its name. It must exist.
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                  checksums:
                                    description: >-
                                      Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                                      and some servers refuse. By default AWS gets one, and another server only if it
                                      refuses an upload without.
                                    type: boolean
                                  endpoint:
                                    description: The server's URL, such as https://s3.example:9000. The default is AWS.
                                    maxLength: 512
                                    type: string
                                  kmsKeyID:
                                    description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                                    maxLength: 2048
                                    type: string
                                  prefix:
                                    description: What every key starts with, such as etcd/production.
                                    maxLength: 512
                                    type: string
                                  region:
                                    description: The bucket's region. The default is us-east-1.
                                    maxLength: 64
                                    type: string
                                  secretName:
                                    description: >-
                                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                                      AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  serverSideEncryption:
                                    description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                                    enum:
                                    - AES256
                                    - aws:kms
                                    - aws:kms:dsse
                                    type: string
                                  virtualHostedStyle:
                                    description: >-
                                      Puts the bucket in the host name and not in the path, for servers that take
                                      only that.
                                    type: boolean
                                required:
                                - bucket
                                - secretName
                                type: object
                              unencrypted:
                                description: >-
                                  Set this to true to store snapshots in the clear. Whoever reads the store can
                                  then read the cluster's Secrets.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: a store has exactly one of s3 and folder
                              rule: has(self.s3) != has(self.folder)
                            - message: "a store cannot have both encryption and unencrypted: true"
                              rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                        required:
                        - store
                        type: object
                      etcd:
                        description: "Where the cluster's data is: in at most one of four places, which cannot be changed. The default is stacked."
                        maxProperties: 1
                        properties:
                          clusterRef:
                            description: An EtcdadmCluster of the same Cluster, which you create.
                            properties:
                              name:
                                description: Its name.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          dedicated:
                            description: An EtcdadmCluster that the control plane creates, keeps in step and deletes.
                            properties:
                              certificates:
                                description: How long new certificates last, and when the CAs are replaced.
                                properties:
                                  clientValiditySeconds:
                                    description: >-
                                      For the API server. Its Secret is renewed when two thirds of this are left, and
                                      a control-plane Machine is replaced when one third is. The default is a year.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 60.0
                                    type: integer
                                  memberValiditySeconds:
                                    description: >-
                                      For members. A Machine is replaced when a third of this is left. The default is
                                      a year.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 60.0
                                    type: integer
                                  rotateCAAfter:
                                    description: >-
                                      Once this time has passed, etcd's CAs are replaced if they were made before it.
                                      That replaces every etcd and control-plane Machine three times.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                type: object
                              etcdadmConfigSpec:
                                description: How each host is set up.
                                properties:
                                  advertiseNetworks:
                                    description: >-
                                      Networks in CIDR notation, best first. A member advertises its first address in
                                      one of them. By default it advertises the address of its default route.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 16
                                    type: array
                                  bottlerocketConfig:
                                    description: "Unused: Bottlerocket is not supported."
                                    properties:
                                      adminImage:
                                        maxLength: 16384
                                        type: string
                                      boot:
                                        properties:
                                          bootKernelParameters:
                                            additionalProperties:
                                              items:
                                                maxLength: 16384
                                                type: string
                                              maxItems: 1000
                                              type: array
                                            maxProperties: 1000
                                            type: object
                                        type: object
                                      bootstrapImage:
                                        maxLength: 16384
                                        type: string
                                      controlImage:
                                        maxLength: 16384
                                        type: string
                                      customBootstrapContainers:
                                        items:
                                          properties:
                                            essential:
                                              type: boolean
                                            image:
                                              maxLength: 16384
                                              type: string
                                            mode:
                                              maxLength: 16384
                                              type: string
                                            name:
                                              maxLength: 16384
                                              type: string
                                            superpowered:
                                              type: boolean
                                            userData:
                                              maxLength: 1048576
                                              type: string
                                          type: object
                                        maxItems: 1000
                                        type: array
                                      customHostContainers:
                                        items:
                                          properties:
                                            essential:
                                              type: boolean
                                            image:
                                              maxLength: 16384
                                              type: string
                                            mode:
                                              maxLength: 16384
                                              type: string
                                            name:
                                              maxLength: 16384
                                              type: string
                                            superpowered:
                                              type: boolean
                                            userData:
                                              maxLength: 1048576
                                              type: string
                                          type: object
                                        maxItems: 1000
                                        type: array
                                      etcdImage:
                                        maxLength: 16384
                                        type: string
                                      kernel:
                                        properties:
                                          sysctlSettings:
                                            additionalProperties:
                                              maxLength: 16384
                                              type: string
                                            maxProperties: 1000
                                            type: object
                                        type: object
                                      pauseImage:
                                        maxLength: 16384
                                        type: string
                                    type: object
                                  certBundles:
                                    description: CAs to add to the host's trust store.
                                    items:
                                      description: CAs to trust.
                                      properties:
                                        data:
                                          description: The certificates, in PEM.
                                          maxLength: 1048576
                                          type: string
                                        name:
                                          description: A name for the bundle.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - data
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  cipherSuites:
                                    description: >-
                                      The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                                      commas.
                                    maxLength: 16384
                                    type: string
                                  cloudInitConfig:
                                    description: Which etcd to install, from where and to where.
                                    properties:
                                      etcdReleaseSHA256:
                                        description: >-
                                          The archive's SHA-256, in hexadecimal. Without it, a download is checked
                                          against the SHA256SUMS beside it.
                                        maxLength: 128
                                        type: string
                                        x-kubernetes-validations:
                                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                                      etcdReleaseURL:
                                        description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                                        maxLength: 16384
                                        type: string
                                      installDir:
                                        description: The folder for etcd's programs. The default is /opt/bin.
                                        maxLength: 16384
                                        type: string
                                      version:
                                        description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                                        maxLength: 128
                                        type: string
                                        x-kubernetes-validations:
                                        - message: >-
                                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                                            v3.5.16-eks-1-31-7
                                          rule: >-
                                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                                    type: object
                                  etcdadmBuiltin:
                                    description: "Unused: Quorate does not run etcdadm."
                                    type: boolean
                                  etcdadmInstallCommands:
                                    description: "Unused: Quorate does not run etcdadm."
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  extraArgs:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: >-
                                      More etcd settings, by flag name, such as heartbeat-interval. Those that
                                      Quorate manages are refused.
                                    maxProperties: 100
                                    type: object
                                  files:
                                    description: Files to write on the host.
                                    items:
                                      description: A file to write on the host.
                                      properties:
                                        append:
                                          description: Add to the file if it exists.
                                          type: boolean
                                        content:
                                          description: The content. Jinja is expanded.
                                          maxLength: 1048576
                                          type: string
                                        contentFrom:
                                          description: The content, from a Secret. It is written byte for byte.
                                          properties:
                                            secret:
                                              description: A Secret in the same namespace.
                                              properties:
                                                key:
                                                  description: The key in its data.
                                                  maxLength: 16384
                                                  type: string
                                                name:
                                                  description: The Secret's name.
                                                  maxLength: 16384
                                                  type: string
                                              required:
                                              - key
                                              - name
                                              type: object
                                          required:
                                          - secret
                                          type: object
                                        encoding:
                                          description: How the content is encoded. Encoded content is never taken for Jinja.
                                          enum:
                                          - base64
                                          - gzip
                                          - gzip+base64
                                          type: string
                                        owner:
                                          description: Its owner, such as root:root. It may be one of the users created here.
                                          maxLength: 16384
                                          type: string
                                        path:
                                          description: Its full path.
                                          maxLength: 16384
                                          type: string
                                        permissions:
                                          description: Its mode in octal, such as "0640".
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - path
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  format:
                                    description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                                    maxLength: 64
                                    type: string
                                    x-kubernetes-validations:
                                    - message: format must be cloud-config; bottlerocket is not supported
                                      rule: self in ['', 'cloud-config']
                                  ntp:
                                    description: Time synchronization.
                                    properties:
                                      enabled:
                                        description: Set up an NTP client. The default is true.
                                        type: boolean
                                      servers:
                                        description: The servers to ask.
                                        items:
                                          maxLength: 16384
                                          type: string
                                        maxItems: 1000
                                        type: array
                                    type: object
                                  postEtcdadmCommands:
                                    description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  preEtcdadmCommands:
                                    description: >-
                                      Shell commands that run, as one script, before etcd is installed. Jinja is
                                      expanded.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  proxy:
                                    description: The proxy for etcd's download and for containerd.
                                    properties:
                                      httpProxy:
                                        description: The proxy for http URLs.
                                        maxLength: 16384
                                        type: string
                                      httpsProxy:
                                        description: The proxy for https URLs.
                                        maxLength: 16384
                                        type: string
                                      noProxy:
                                        description: Hosts, domains and networks to reach directly.
                                        items:
                                          maxLength: 1048576
                                          type: string
                                        maxItems: 1000
                                        type: array
                                    type: object
                                  quota:
                                    description: >-
                                      The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                                      as 8Gi. etcd's default is 2Gi.
                                    maxLength: 16384
                                    x-kubernetes-int-or-string: true
                                  registryMirror:
                                    description: A mirror of public.ecr.aws for containerd.
                                    properties:
                                      caCert:
                                        description: >-
                                          The mirror's CA, in PEM. Without one, its certificate is verified against the
                                          host's own CAs.
                                        maxLength: 1048576
                                        type: string
                                      endpoint:
                                        description: The mirror's host and port, and optionally a path.
                                        maxLength: 16384
                                        type: string
                                      insecureSkipVerify:
                                        description: Do not verify the mirror's certificate. It excludes caCert.
                                        type: boolean
                                    type: object
                                  users:
                                    description: Users to create on the host.
                                    items:
                                      description: A user to create on the host.
                                      properties:
                                        gecos:
                                          description: The full name or comment.
                                          maxLength: 16384
                                          type: string
                                        groups:
                                          description: Further groups, joined by commas.
                                          maxLength: 16384
                                          type: string
                                        homeDir:
                                          description: The home folder.
                                          maxLength: 16384
                                          type: string
                                        inactive:
                                          description: Create the account expired, so that nobody can log in to it.
                                          type: boolean
                                        lockPassword:
                                          description: Refuse logins by password. The default is true.
                                          type: boolean
                                        name:
                                          description: The login name.
                                          maxLength: 16384
                                          type: string
                                        passwd:
                                          description: The password's hash.
                                          maxLength: 16384
                                          type: string
                                        passwdFrom:
                                          description: The password's hash, from a Secret.
                                          properties:
                                            secret:
                                              description: A Secret in the same namespace.
                                              properties:
                                                key:
                                                  description: The key in its data.
                                                  maxLength: 16384
                                                  type: string
                                                name:
                                                  description: The Secret's name.
                                                  maxLength: 16384
                                                  type: string
                                              required:
                                              - key
                                              - name
                                              type: object
                                          required:
                                          - secret
                                          type: object
                                        primaryGroup:
                                          description: The primary group.
                                          maxLength: 16384
                                          type: string
                                        shell:
                                          description: The login shell.
                                          maxLength: 16384
                                          type: string
                                        sshAuthorizedKeys:
                                          description: Public keys that may log in.
                                          items:
                                            maxLength: 1048576
                                            type: string
                                          maxItems: 1000
                                          type: array
                                        sudo:
                                          description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  version:
                                    description: etcd's version, if cloudInitConfig.version is not set.
                                    maxLength: 128
                                    type: string
                                    x-kubernetes-validations:
                                    - message: >-
                                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                                        v3.5.16-eks-1-31-7
                                      rule: >-
                                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                                type: object
                              infrastructureRef:
                                description: The machine template. The default is the control plane's.
                                properties:
                                  apiGroup:
                                    description: Its API group, without a version.
                                    maxLength: 16384
                                    type: string
                                  kind:
                                    description: Its kind.
                                    maxLength: 16384
                                    type: string
                                  name:
                                    description: Its name.
                                    maxLength: 16384
                                    type: string
                                required:
                                - apiGroup
                                - kind
                                - name
                                type: object
                              machineTemplate:
                                description: Labels, annotations and timeouts for the Machines.
                                properties:
                                  metadata:
                                    description: For each Machine, its infrastructure machine and its EtcdadmConfig.
                                    properties:
                                      annotations:
                                        additionalProperties:
                                          maxLength: 1048576
                                          type: string
                                        description: Annotations. Those that Quorate or Cluster API set are refused.
                                        maxProperties: 1000
                                        type: object
                                      labels:
                                        additionalProperties:
                                          maxLength: 16384
                                          type: string
                                        description: Labels. Those that Quorate or Cluster API set are refused.
                                        maxProperties: 1000
                                        type: object
                                    type: object
                                  spec:
                                    description: For each Machine's spec.
                                    properties:
                                      deletion:
                                        description: >-
                                          Limits on Cluster API's steps in deleting a Machine. They matter only if you
                                          make its host a Node.
                                        properties:
                                          nodeDeletionTimeoutSeconds:
                                            description: How long to try to delete it.
                                            format: int32
                                            maximum: 2147483647
                                            minimum: 0.0
                                            type: integer
                                          nodeDrainTimeoutSeconds:
                                            description: How long to drain the Node.
                                            format: int32
                                            maximum: 2147483647
                                            minimum: 0.0
                                            type: integer
                                          nodeVolumeDetachTimeoutSeconds:
                                            description: How long to wait for its volumes to be detached.
                                            format: int32
                                            maximum: 2147483647
                                            minimum: 0.0
                                            type: integer
                                        type: object
                                    type: object
                                type: object
                              remediation:
                                description: When Machines that have failed are replaced.
                                properties:
                                  startupTimeoutSeconds:
                                    description: >-
                                      How long a new Machine's host may take to appear. The default is 1200, and 0 is
                                      for ever.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  unhealthyTimeoutSeconds:
                                    description: >-
                                      How long a member may be unhealthy, or a joiner take to catch up. The default
                                      is 300, and 0 is for ever.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                              replicas:
                                description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                                enum:
                                - 1
                                - 3
                                - 5
                                - 7
                                - 9
                                format: int32
                                type: integer
                              rollout:
                                description: How Machines are replaced.
                                properties:
                                  after:
                                    description: Once this time has passed, Machines that were created before it are replaced.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                  maxSurge:
                                    description: >-
                                      How many Machines may exist beyond spec.replicas. They boot together and join
                                      one at a time. The default is 1.
                                    format: int32
                                    maximum: 9.0
                                    minimum: 0.0
                                    type: integer
                                type: object
                              version:
                                description: >-
                                  The Kubernetes version of the Machines, by which some providers pick an image.
                                  By default each new Machine gets the control plane's present version, and an
                                  upgrade of Kubernetes alone replaces none.
                                maxLength: 16384
                                type: string
                            type: object
                          external:
                            description: An etcd that you run.
                            properties:
                              endpoints:
                                description: >-
                                  The members' client URLs, such as https://etcd-1.example:2379. A change
                                  replaces the Machines.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 9
                                minItems: 1
                                type: array
                            required:
                            - endpoints
                            type: object
                          stacked:
                            description: A member on each control-plane host.
                            properties:
                              advertiseNetworks:
                                description: >-
                                  Networks in CIDR notation, best first. A member advertises its first address in
                                  one of them.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 16
                                type: array
                              certificates:
                                description: When etcd's CAs are replaced.
                                properties:
                                  rotateCAAfter:
                                    description: >-
                                      Once this time has passed, etcd's CAs are replaced if they were made before it.
                                      That replaces every etcd and control-plane Machine three times.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                type: object
                              cipherSuites:
                                description: >-
                                  The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by
                                  commas.
                                maxLength: 16384
                                type: string
                              etcdReleaseSHA256:
                                description: >-
                                  The archive's SHA-256, in hexadecimal. Without it, a download is checked
                                  against the SHA256SUMS beside it.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                                  rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                              etcdReleaseURL:
                                description: "Where to download etcd if the image lacks it: a base URL laid out like etcd's releases, or an archive's URL."
                                maxLength: 16384
                                type: string
                              extraArgs:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: More etcd settings, by flag name. Those that Quorate manages are refused.
                                maxProperties: 100
                                type: object
                              installDir:
                                description: The folder for etcd's programs. The default is /opt/bin.
                                maxLength: 16384
                                type: string
                              quota:
                                description: >-
                                  The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                                  as 8Gi. etcd's default is 2Gi.
                                maxLength: 16384
                                x-kubernetes-int-or-string: true
                              version:
                                description: etcd's version. Without one, a new cluster gets a current etcd and keeps it.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                                    v3.5.16-eks-1-31-7
                                  rule: >-
                                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                            type: object
                        type: object
                      kubeadmConfigSpec:
                        description: How each host is set up. A change replaces the Machines.
                        properties:
                          bootCommands:
                            description: Shell commands that run early in every boot.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          clusterConfiguration:
                            description: The components' settings. Networks and the endpoint come from the Cluster.
                            properties:
                              apiServer:
                                description: The API server's.
                                properties:
                                  certSANs:
                                    description: More names and addresses for its certificate.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  extraArgs:
                                    description: More flags, or other values for kubeadm's.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraEnvs:
                                    description: More environment variables.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraVolumes:
                                    description: Files and folders of the host for its pod.
                                    items:
                                      description: A file or folder of the host.
                                      properties:
                                        hostPath:
                                          description: Where it is on the host.
                                          maxLength: 16384
                                          type: string
                                        mountPath:
                                          description: Where it is in the pod.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: A name for it in the pod.
                                          maxLength: 16384
                                          type: string
                                        pathType:
                                          description: What must be there, such as File or DirectoryOrCreate.
                                          maxLength: 16384
                                          type: string
                                        readOnly:
                                          description: The default is false.
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                              certificateValidityPeriodDays:
                                description: How long a host's certificates last. The default is 365.
                                format: int32
                                maximum: 1095.0
                                minimum: 1.0
                                type: integer
                              controllerManager:
                                description: The controller manager's.
                                properties:
                                  extraArgs:
                                    description: More flags, or other values for kubeadm's.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraEnvs:
                                    description: More environment variables.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraVolumes:
                                    description: Files and folders of the host for its pod.
                                    items:
                                      description: A file or folder of the host.
                                      properties:
                                        hostPath:
                                          description: Where it is on the host.
                                          maxLength: 16384
                                          type: string
                                        mountPath:
                                          description: Where it is in the pod.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: A name for it in the pod.
                                          maxLength: 16384
                                          type: string
                                        pathType:
                                          description: What must be there, such as File or DirectoryOrCreate.
                                          maxLength: 16384
                                          type: string
                                        readOnly:
                                          description: The default is false.
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                              dns:
                                description: "Refused: KubeadmControlPlane's dns is spec.addons.coreDNS here."
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: KubeadmControlPlane's dns is spec.addons.coreDNS here
                                  rule: "false"
                              encryptionAlgorithm:
                                description: The kind of key for a host's certificates. The default is RSA-2048.
                                enum:
                                - ECDSA-P256
                                - ECDSA-P384
                                - RSA-2048
                                - RSA-3072
                                - RSA-4096
                                type: string
                              etcd:
                                description: "Refused: KubeadmControlPlane's etcd is spec.etcd here."
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: KubeadmControlPlane's etcd is spec.etcd here
                                  rule: "false"
                              featureGates:
                                additionalProperties:
                                  type: boolean
                                description: kubeadm's own feature gates. A component's go in its extraArgs.
                                maxProperties: 1000
                                type: object
                              imageRepository:
                                description: Where the images are. The default is registry.k8s.io.
                                maxLength: 16384
                                type: string
                              scheduler:
                                description: The scheduler's.
                                properties:
                                  extraArgs:
                                    description: More flags, or other values for kubeadm's.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraEnvs:
                                    description: More environment variables.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraVolumes:
                                    description: Files and folders of the host for its pod.
                                    items:
                                      description: A file or folder of the host.
                                      properties:
                                        hostPath:
                                          description: Where it is on the host.
                                          maxLength: 16384
                                          type: string
                                        mountPath:
                                          description: Where it is in the pod.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: A name for it in the pod.
                                          maxLength: 16384
                                          type: string
                                        pathType:
                                          description: What must be there, such as File or DirectoryOrCreate.
                                          maxLength: 16384
                                          type: string
                                        readOnly:
                                          description: The default is false.
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                            type: object
                          diskSetup:
                            description: Partitions and file systems to make.
                            properties:
                              filesystems:
                                description: File systems.
                                items:
                                  description: A file system.
                                  properties:
                                    device:
                                      description: The disk.
                                      maxLength: 16384
                                      type: string
                                    extraOpts:
                                      description: More arguments for mkfs.
                                      items:
                                        maxLength: 16384
                                        type: string
                                      maxItems: 1000
                                      type: array
                                    filesystem:
                                      description: Its type, such as ext4.
                                      maxLength: 16384
                                      type: string
                                    label:
                                      description: Its label.
                                      maxLength: 16384
                                      type: string
                                    overwrite:
                                      description: Replace a file system that is there already.
                                      type: boolean
                                    partition:
                                      description: A partition's number, or auto, any or none.
                                      maxLength: 16384
                                      type: string
                                    replaceFS:
                                      description: Replace only a file system of this type.
                                      maxLength: 16384
                                      type: string
                                  required:
                                  - device
                                  - filesystem
                                  type: object
                                maxItems: 1000
                                type: array
                              partitions:
                                description: Partition tables.
                                items:
                                  description: A disk's partition table.
                                  properties:
                                    device:
                                      description: The disk.
                                      maxLength: 16384
                                      type: string
                                    layout:
                                      description: True for one partition over the whole disk, and false for none.
                                      type: boolean
                                    overwrite:
                                      description: Replace a table or file system that is there already.
                                      type: boolean
                                    tableType:
                                      description: mbr, the default, or gpt.
                                      enum:
                                      - mbr
                                      - gpt
                                      type: string
                                  required:
                                  - device
                                  - layout
                                  type: object
                                maxItems: 1000
                                type: array
                            type: object
                          files:
                            description: Files to write on the host, such as static pods and kubeadm's patches.
                            items:
                              description: A file to write on the host.
                              properties:
                                append:
                                  description: Add to the file if it exists.
                                  type: boolean
                                content:
                                  description: The content. Jinja is expanded.
                                  maxLength: 1048576
                                  type: string
                                contentFrom:
                                  description: The content, from a Secret. It is written byte for byte.
                                  properties:
                                    secret:
                                      description: A Secret in the same namespace.
                                      properties:
                                        key:
                                          description: The key in its data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: How the content is encoded. Encoded content is never taken for Jinja.
                                  enum:
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: Its owner, such as root:root. It may be one of the users created here.
                                  maxLength: 16384
                                  type: string
                                path:
                                  description: Its full path.
                                  maxLength: 16384
                                  type: string
                                permissions:
                                  description: Its mode in octal, such as "0640".
                                  maxLength: 16384
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 1000
                            type: array
                          format:
                            description: The format of the bootstrap data. Only cloud-config is supported.
                            enum:
                            - cloud-config
                            type: string
                          initConfiguration:
                            description: Each host's own settings. Every host uses these, not only the first.
                            properties:
                              localAPIEndpoint:
                                description: Where the host's API server listens.
                                properties:
                                  advertiseAddress:
                                    description: The default is the address of the default route.
                                    maxLength: 16384
                                    type: string
                                  bindPort:
                                    description: The default is the Cluster's clusterNetwork.apiServerPort, or else 6443.
                                    format: int32
                                    maximum: 65535.0
                                    minimum: 1.0
                                    type: integer
                                type: object
                              nodeRegistration:
                                description: How the host becomes a Node.
                                properties:
                                  criSocket:
                                    description: The container runtime's socket, if kubeadm cannot tell.
                                    maxLength: 16384
                                    type: string
                                  ignorePreflightErrors:
                                    description: Checks of kubeadm's that may fail.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  imagePullPolicy:
                                    description: Always, IfNotPresent or Never.
                                    enum:
                                    - Always
                                    - IfNotPresent
                                    - Never
                                    type: string
                                  imagePullSerial:
                                    description: Pull one image at a time. The default is true.
                                    type: boolean
                                  kubeletExtraArgs:
                                    description: More flags for the kubelet.
                                    items:
                                      description: A flag or a variable.
                                      properties:
                                        name:
                                          description: Its name.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  name:
                                    description: The Node's name. The default is the host's.
                                    maxLength: 16384
                                    type: string
                                  taints:
                                    description: In place of the control plane's usual taint. An empty list gives none.
                                    items:
                                      description: A Node's taint.
                                      properties:
                                        effect:
                                          description: NoSchedule, PreferNoSchedule or NoExecute.
                                          enum:
                                          - NoSchedule
                                          - PreferNoSchedule
                                          - NoExecute
                                          type: string
                                        key:
                                          description: Its key.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: Its value.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - effect
                                      - key
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                              patches:
                                description: Patches for the static pods and the kubelet's configuration.
                                properties:
                                  directory:
                                    description: The folder on the host that holds them. Put them there with files.
                                    maxLength: 16384
                                    type: string
                                type: object
                              skipPhases:
                                description: Any of preflight, addon, addon/coredns and addon/kube-proxy.
                                items:
                                  enum:
                                  - preflight
                                  - addon
                                  - addon/coredns
                                  - addon/kube-proxy
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          joinConfiguration:
                            description: "Unused: no host runs kubeadm join."
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          kubeletConfiguration:
                            description: >-
                              Fields of a KubeletConfiguration, for these hosts and for workers that join
                              from now on.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          mounts:
                            description: What to mount, each as the fields of an fstab line.
                            items:
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            maxItems: 1000
                            type: array
                          ntp:
                            description: Time synchronization.
                            properties:
                              enabled:
                                description: Set up an NTP client. The default is true.
                                type: boolean
                              servers:
                                description: The servers to ask.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          postKubeadmCommands:
                            description: Shell commands that run, as one script, once the host is a Node.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          preKubeadmCommands:
                            description: Shell commands that run, as one script, before etcd and kubeadm.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          users:
                            description: Users to create on the host.
                            items:
                              description: A user to create on the host.
                              properties:
                                gecos:
                                  description: The full name or comment.
                                  maxLength: 16384
                                  type: string
                                groups:
                                  description: Further groups, joined by commas.
                                  maxLength: 16384
                                  type: string
                                homeDir:
                                  description: The home folder.
                                  maxLength: 16384
                                  type: string
                                inactive:
                                  description: Create the account expired, so that nobody can log in to it.
                                  type: boolean
                                lockPassword:
                                  description: Refuse logins by password. The default is true.
                                  type: boolean
                                name:
                                  description: The login name.
                                  maxLength: 16384
                                  type: string
                                passwd:
                                  description: The password's hash.
                                  maxLength: 16384
                                  type: string
                                passwdFrom:
                                  description: The password's hash, from a Secret.
                                  properties:
                                    secret:
                                      description: A Secret in the same namespace.
                                      properties:
                                        key:
                                          description: The key in its data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                primaryGroup:
                                  description: The primary group.
                                  maxLength: 16384
                                  type: string
                                shell:
                                  description: The login shell.
                                  maxLength: 16384
                                  type: string
                                sshAuthorizedKeys:
                                  description: Public keys that may log in.
                                  items:
                                    maxLength: 1048576
                                    type: string
                                  maxItems: 1000
                                  type: array
                                sudo:
                                  description: A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
                                  maxLength: 16384
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                      machineTemplate:
                        description: What Machines are made from.
                        properties:
                          metadata:
                            description: For each Machine and its infrastructure machine. They change in place.
                            properties:
                              annotations:
                                additionalProperties:
                                  maxLength: 1048576
                                  type: string
                                description: Annotations. Those that Quorate or Cluster API set are refused.
                                maxProperties: 1000
                                type: object
                              labels:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: Labels. Those that Quorate or Cluster API set are refused.
                                maxProperties: 1000
                                type: object
                            type: object
                          spec:
                            description: For each Machine's spec. All but infrastructureRef change in place.
                            properties:
                              deletion:
                                description: Limits on Cluster API's steps in deleting a Machine.
                                properties:
                                  nodeDeletionTimeoutSeconds:
                                    description: How long to try to delete it.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeDrainTimeoutSeconds:
                                    description: How long to drain the Node.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeVolumeDetachTimeoutSeconds:
                                    description: How long to wait for its volumes to be detached.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                              readinessGates:
                                description: More conditions that count towards a Machine's Ready.
                                items:
                                  description: A condition that counts towards a Machine's Ready.
                                  properties:
                                    conditionType:
                                      description: The condition's type.
                                      maxLength: 16384
                                      type: string
                                    polarity:
                                      description: Positive, the default, if the condition is normally true, and Negative if false.
                                      enum:
                                      - Positive
                                      - Negative
                                      type: string
                                  required:
                                  - conditionType
                                  type: object
                                maxItems: 28
                                type: array
                                x-kubernetes-list-map-keys:
                                - conditionType
                                x-kubernetes-list-type: map
                              taints:
                                description: >-
                                  Taints for the Nodes. They need Cluster API's feature gate
                                  MachineTaintPropagation.
                                items:
                                  description: A taint that Cluster API puts on a Machine's Node.
                                  properties:
                                    effect:
                                      description: NoSchedule, PreferNoSchedule or NoExecute.
                                      enum:
                                      - NoSchedule
                                      - PreferNoSchedule
                                      - NoExecute
                                      type: string
                                    key:
                                      description: Its key.
                                      maxLength: 16384
                                      type: string
                                    propagation:
                                      description: Always, or only OnInitialization.
                                      enum:
                                      - Always
                                      - OnInitialization
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - effect
                                  - key
                                  - propagation
                                  type: object
                                maxItems: 64
                                type: array
                                x-kubernetes-list-map-keys:
                                - key
                                - effect
                                x-kubernetes-list-type: map
                            type: object
                        type: object
                      remediation:
                        description: When Machines that have failed are replaced, even without a MachineHealthCheck.
                        properties:
                          startupTimeoutSeconds:
                            description: >-
                              How long a new Machine's host may take to appear. The default is 1200, and 0 is
                              for ever.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          unhealthyTimeoutSeconds:
                            description: >-
                              How long a host may be silent, or its stacked member unhealthy. The default is
                              300, and 0 is for ever.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                      rollout:
                        description: How Machines are replaced.
                        properties:
                          after:
                            description: Once this time has passed, Machines that were created before it are replaced.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                          before:
                            description: What Machines are replaced ahead of.
                            properties:
                              certificatesExpiryDays:
                                description: >-
                                  A Machine is replaced this long before its certificates expire. The default is
                                  a third of their life, and the most that counts is two thirds.
                                format: int32
                                maximum: 2147483647
                                minimum: 1.0
                                type: integer
                            type: object
                          maxSurge:
                            description: >-
                              How many Machines may exist beyond spec.replicas. They boot together. The
                              default is 1.
                            format: int32
                            maximum: 9.0
                            minimum: 0.0
                            type: integer
                          strategy:
                            description: "Refused: KubeadmControlPlane's strategy is spec.rollout.maxSurge here."
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: KubeadmControlPlane's strategy is spec.rollout.maxSurge here
                              rule: "false"
                        type: object
                    type: object
                type: object
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: etcdsnapshots.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdSnapshot
    plural: etcdsnapshots
    shortNames:
    - etcds
    singular: etcdsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.storedBytes
      name: Bytes
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.takenAt
      name: Taken
      type: date
    - jsonPath: .status.key
      name: Key
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A snapshot of a Cluster's etcd, taken once. Deleting it leaves the file in the
          store.
        properties:
          spec:
            description: The snapshot that is wanted.
            properties:
              clusterName:
                description: The Cluster, in this namespace. It cannot be changed.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: spec.clusterName cannot be changed
                  rule: self == oldSelf
              store:
                description: >-
                  Where it goes. The default is the cluster's spec.backup.store. Once it is
                  taken, a change has no effect.
                properties:
                  encryption:
                    description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                    minProperties: 1
                    properties:
                      recipients:
                        description: Public keys, which start with age1. They are enough to take snapshots.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 16
                        type: array
                      secretName:
                        description: >-
                          A Secret with files of age-keygen, under any keys. A restore needs it.
                          Snapshots are encrypted to its keys too.
                        maxLength: 253
                        type: string
                    type: object
                  folder:
                    description: A folder on a volume that the manager has mounted.
                    properties:
                      path:
                        description: >-
                          Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                          default is that folder itself.
                        maxLength: 512
                        type: string
                    type: object
                  legacyUnencrypted:
                    description: >-
                      Quorate sets this on a store that an earlier release accepted with neither
                      encryption nor unencrypted, so that the object can still be moved. It removes it once
                      the store has one of them.
                    type: boolean
                  s3:
                    description: A bucket of S3, or of a server that speaks its protocol.
                    properties:
                      bucket:
                        description: Its name. It must exist.
                        maxLength: 255
                        minLength: 1
                        type: string
                      checksums:
                        description: >-
                          Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                          and some servers refuse. By default AWS gets one, and another server only if it
                          refuses an upload without.
                        type: boolean
                      endpoint:
                        description: The server's URL, such as https://s3.example:9000. The default is AWS.
                        maxLength: 512
                        type: string
                      kmsKeyID:
                        description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                        maxLength: 2048
                        type: string
                      prefix:
                        description: What every key starts with, such as etcd/production.
                        maxLength: 512
                        type: string
                      region:
                        description: The bucket's region. The default is us-east-1.
                        maxLength: 64
                        type: string
                      secretName:
                        description: >-
                          A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                          AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                        maxLength: 253
                        minLength: 1
                        type: string
                      serverSideEncryption:
                        description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                        enum:
                        - AES256
                        - aws:kms
                        - aws:kms:dsse
                        type: string
                      virtualHostedStyle:
                        description: >-
                          Puts the bucket in the host name and not in the path, for servers that take
                          only that.
                        type: boolean
                    required:
                    - bucket
                    - secretName
                    type: object
                  unencrypted:
                    description: >-
                      Set this to true to store snapshots in the clear. Whoever reads the store can
                      then read the cluster's Secrets.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: a store has exactly one of s3 and folder
                  rule: has(self.s3) != has(self.folder)
                - message: "a store cannot have both encryption and unencrypted: true"
                  rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                  optionalOldSelf: true
                  rule: >-
                    has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                    (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                    oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                    !has(oldSelf.value().unencrypted))
            required:
            - clusterName
            type: object
          status:
            description: How far the snapshot has got.
            properties:
              bytes:
                description: The size of the plain snapshot.
                format: int64
                type: integer
              conditions:
                description: Ready is true once the file has been read back and its checksum verified.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              etcdVersion:
                description: That member's etcd version.
                type: string
              key:
                description: The file's name in the store, after the store's prefix or path.
                type: string
              machine:
                description: The Machine that it came from.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              progressPercent:
                description: How much has been read from the member, while it is being taken.
                format: int32
                type: integer
              revision:
                description: It holds at least this revision.
                format: int64
                type: integer
              sha256:
                description: The SHA-256 of the file in the store.
                type: string
              storedBytes:
                description: The size of the file in the store.
                format: int64
                type: integer
              takenAt:
                description: It holds every write that was acknowledged by this time.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: EtcdSnapshot
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: etcdrestores.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdRestore
    plural: etcdrestores
    shortNames:
    - etcdr
    singular: etcdrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.source
      name: Source
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          Replaces the data of a Cluster's etcd, once. Deleting it before the switch
          calls it off.
        properties:
          spec:
            description: The restore that is wanted.
            properties:
              clusterName:
                description: The Cluster, in this namespace. It need not exist yet. It cannot be changed.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: spec.clusterName cannot be changed
                  rule: self == oldSelf
              oldHostsAreOff:
                description: >-
                  Your word that too few of the old hosts will ever run again to form a quorum.
                  Set it only when status asks for it.
                type: boolean
              repeat:
                description: >-
                  Confirms that a restore of this name and source is to run again. Status gives
                  the value, which holds for one run.
                maxLength: 64
                type: string
              skipSnapshot:
                description: >-
                  Take no snapshot of the data that is overwritten. An old Machine, or the old
                  pods' volumes, then keep it until you delete them.
                type: boolean
              source:
                description: Where the data comes from. It cannot be changed.
                properties:
                  snapshot:
                    description: One of Quorate's snapshots, or a file of etcdctl snapshot save.
                    properties:
                      key:
                        description: A file's name in the store, after the store's prefix or path.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      latestOf:
                        description: >-
                          The name of a Cluster, for its newest good snapshot in the store from before
                          this object was made.
                        maxLength: 63
                        minLength: 1
                        type: string
                      name:
                        description: An EtcdSnapshot in this namespace, of any Cluster.
                        maxLength: 253
                        minLength: 1
                        type: string
                      store:
                        description: >-
                          Where it is. The default is the EtcdSnapshot's store, or else the cluster's
                          spec.backup.store.
                        properties:
                          encryption:
                            description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                            minProperties: 1
                            properties:
                              recipients:
                                description: Public keys, which start with age1. They are enough to take snapshots.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 16
                                type: array
                              secretName:
                                description: >-
                                  A Secret with files of age-keygen, under any keys. A restore needs it.
                                  Snapshots are encrypted to its keys too.
                                maxLength: 253
                                type: string
                            type: object
                          folder:
                            description: A folder on a volume that the manager has mounted.
                            properties:
                              path:
                                description: >-
                                  Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                                  default is that folder itself.
                                maxLength: 512
                                type: string
                            type: object
                          legacyUnencrypted:
                            description: >-
                              Quorate sets this on a store that an earlier release accepted with neither
                              encryption nor unencrypted, so that the object can still be moved. It removes it once
                              the store has one of them.
                            type: boolean
                          s3:
                            description: A bucket of S3, or of a server that speaks its protocol.
                            properties:
                              bucket:
                                description: Its name. It must exist.
                                maxLength: 255
                                minLength: 1
                                type: string
                              checksums:
                                description: >-
                                  Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                                  and some servers refuse. By default AWS gets one, and another server only if it
                                  refuses an upload without.
                                type: boolean
                              endpoint:
                                description: The server's URL, such as https://s3.example:9000. The default is AWS.
                                maxLength: 512
                                type: string
                              kmsKeyID:
                                description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                                maxLength: 2048
                                type: string
                              prefix:
                                description: What every key starts with, such as etcd/production.
                                maxLength: 512
                                type: string
                              region:
                                description: The bucket's region. The default is us-east-1.
                                maxLength: 64
                                type: string
                              secretName:
                                description: >-
                                  A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                                  AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                                maxLength: 253
                                minLength: 1
                                type: string
                              serverSideEncryption:
                                description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                                enum:
                                - AES256
                                - aws:kms
                                - aws:kms:dsse
                                type: string
                              virtualHostedStyle:
                                description: >-
                                  Puts the bucket in the host name and not in the path, for servers that take
                                  only that.
                                type: boolean
                            required:
                            - bucket
                            - secretName
                            type: object
                          unencrypted:
                            description: >-
                              Set this to true to store snapshots in the clear. Whoever reads the store can
                              then read the cluster's Secrets.
                            type: boolean
                        type: object
                        x-kubernetes-validations:
                        - message: a store has exactly one of s3 and folder
                          rule: has(self.s3) != has(self.folder)
                        - message: "a store cannot have both encryption and unencrypted: true"
                          rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    type: object
                    x-kubernetes-validations:
                    - message: a snapshot has exactly one of name, key and latestOf
                      rule: "[has(self.name), has(self.key), has(self.latestOf)].filter(given, given).size() == 1"
                  survivor:
                    description: A member of a cluster that has lost its quorum. It may lack the last writes.
                    properties:
                      machine:
                        description: Its Machine. The default is the one with the highest revision.
                        maxLength: 253
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: a source has exactly one of snapshot and survivor
                  rule: has(self.snapshot) != has(self.survivor)
                - message: spec.source cannot be changed; delete the EtcdRestore and make another
                  rule: self == oldSelf
            required:
            - clusterName
            - source
            type: object
          status:
            description: How far the restore has got.
            properties:
              conditions:
                description: Ready is true once the restored etcd has all its members.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              oldDataMachine:
                description: >-
                  The old Machine that has the data that was overwritten, if no snapshot does. It
                  stays until you delete it.
                type: string
              oldDataSnapshot:
                description: The EtcdSnapshot of the data that was overwritten. Retention leaves it alone.
                type: string
              revision:
                description: The source's revision. It is unknown for a file that Quorate did not store.
                format: int64
                type: integer
              source:
                description: The snapshot's key, or the survivor's Machine.
                type: string
            type: object
        required:
        - spec
        title: EtcdRestore
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: quoratehostedcontrolplanes.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateHostedControlPlane
    plural: quoratehostedcontrolplanes
    shortNames:
    - qhcp
    singular: quoratehostedcontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Host
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Kubernetes control plane as pods in this cluster.
        properties:
          spec:
            description: The control plane that is wanted.
            properties:
              addons:
                description: CoreDNS and kube-proxy.
                properties:
                  coreDNS:
                    description: >-
                      The cluster's DNS. Once it is there, only its image and its role are kept in
                      step.
                    properties:
                      enabled:
                        description: The default is true.
                        type: boolean
                      imageRepository:
                        description: Where the image called coredns is. The default is that of the other images.
                        maxLength: 16384
                        type: string
                      imageTag:
                        description: The default is the one that kubeadm has for the control plane's version.
                        maxLength: 16384
                        type: string
                    type: object
                  kubeProxy:
                    description: The Service proxy. Its image follows the control plane's version.
                    properties:
                      configuration:
                        description: Fields of a KubeProxyConfiguration, such as mode.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      enabled:
                        description: The default is true.
                        type: boolean
                    type: object
                type: object
              apiServer:
                description: kube-apiserver.
                properties:
                  extraArgs:
                    description: More flags, or other values for Quorate's.
                    items:
                      description: A flag or a variable.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 16384
                          type: string
                        value:
                          description: Its value.
                          maxLength: 1048576
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                  extraEnvs:
                    description: As a container's env.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumeMounts:
                    description: As a container's volumeMounts.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumes:
                    description: As a pod's volumes.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  image:
                    description: >-
                      An image in place of the default. Without a tag or a digest, it gets the
                      version as its tag.
                    maxLength: 16384
                    type: string
                  placement:
                    description: Each field that is set takes the place of that in spec.placement.
                    properties:
                      affinity:
                        description: >-
                          As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                          Nodes and zones.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: As in a pod.
                        maxProperties: 1000
                        type: object
                      priorityClassName:
                        description: As in a pod.
                        maxLength: 16384
                        type: string
                      tolerations:
                        description: As in a pod.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      topologySpreadConstraints:
                        description: As in a pod. One without a labelSelector is about the component's own pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  replicas:
                    description: "Refused: this is spec.replicas."
                    format: int32
                    maximum: 9.0
                    minimum: 1.0
                    type: integer
                    x-kubernetes-validations:
                    - message: set spec.replicas instead
                      rule: "false"
                  resources:
                    description: For its container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: Quantities by name.
                        maxProperties: 1000
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: >-
                          Quantities by name, such as cpu and memory. With neither requests nor limits,
                          there are small default requests.
                        maxProperties: 1000
                        type: object
                    type: object
                type: object
              backup:
                description: Snapshots of etcd as pods.
                properties:
                  retention:
                    description: How many of those that Quorate took by itself are kept.
                    properties:
                      count:
                        description: How many to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: Also delete those that are this much older than the newest.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: "When to take one: a cron expression in UTC, such as \"0 */6 * * *\" or \"@daily\"."
                    maxLength: 128
                    type: string
                  store:
                    description: Where snapshots go. With a store, one is also taken before each upgrade.
                    properties:
                      encryption:
                        description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: Public keys, which start with age1. They are enough to take snapshots.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              A Secret with files of age-keygen, under any keys. A restore needs it.
                              Snapshots are encrypted to its keys too.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that the manager has mounted.
                        properties:
                          path:
                            description: >-
                              Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                              default is that folder itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Quorate sets this on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. It removes it once
                          the store has one of them.
                        type: boolean
                      s3:
                        description: A bucket of S3, or of a server that speaks its protocol.
                        properties:
                          bucket:
                            description: Its name. It must exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                              and some servers refuse. By default AWS gets one, and another server only if it
                              refuses an upload without.
                            type: boolean
                          endpoint:
                            description: The server's URL, such as https://s3.example:9000. The default is AWS.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: What every key starts with, such as etcd/production.
                            maxLength: 512
                            type: string
                          region:
                            description: The bucket's region. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                              AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Puts the bucket in the host name and not in the path, for servers that take
                              only that.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Set this to true to store snapshots in the clear. Whoever reads the store can
                          then read the cluster's Secrets.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: How long certificates last.
                properties:
                  validitySeconds:
                    description: >-
                      For all but the CAs. Each is renewed when a third of this is left. The default
                      is a year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                type: object
              controlPlaneEndpoint:
                description: >-
                  Where clients reach the API. Set it to use a name of your own; otherwise
                  Quorate fills it in from the Service.
                properties:
                  host:
                    description: A name or an address that leads to the Service, with TLS passed through.
                    maxLength: 253
                    type: string
                  port:
                    description: The default is the Service's port, or its node port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
              controllerManager:
                description: kube-controller-manager.
                properties:
                  extraArgs:
                    description: More flags, or other values for Quorate's.
                    items:
                      description: A flag or a variable.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 16384
                          type: string
                        value:
                          description: Its value.
                          maxLength: 1048576
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                  extraEnvs:
                    description: As a container's env.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumeMounts:
                    description: As a container's volumeMounts.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumes:
                    description: As a pod's volumes.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  image:
                    description: >-
                      An image in place of the default. Without a tag or a digest, it gets the
                      version as its tag.
                    maxLength: 16384
                    type: string
                  placement:
                    description: Each field that is set takes the place of that in spec.placement.
                    properties:
                      affinity:
                        description: >-
                          As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                          Nodes and zones.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: As in a pod.
                        maxProperties: 1000
                        type: object
                      priorityClassName:
                        description: As in a pod.
                        maxLength: 16384
                        type: string
                      tolerations:
                        description: As in a pod.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      topologySpreadConstraints:
                        description: As in a pod. One without a labelSelector is about the component's own pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  replicas:
                    description: The default is spec.replicas.
                    format: int32
                    maximum: 9.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: For its container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: Quantities by name.
                        maxProperties: 1000
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: >-
                          Quantities by name, such as cpu and memory. With neither requests nor limits,
                          there are small default requests.
                        maxProperties: 1000
                        type: object
                    type: object
                type: object
              etcd:
                description: "Where the cluster's data is: in at most one of three places, which cannot be changed. The default is pods."
                maxProperties: 1
                properties:
                  clusterRef:
                    description: An EtcdadmCluster of the same Cluster, which you create.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  external:
                    description: An etcd that you run.
                    properties:
                      endpoints:
                        description: >-
                          The members' client URLs, such as https://etcd-1.example:2379. A change
                          replaces the API servers' pods.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 9
                        minItems: 1
                        type: array
                    required:
                    - endpoints
                    type: object
                  pods:
                    description: Members as pods, each on a volume.
                    properties:
                      extraArgs:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: More etcd settings, by flag name. Those that Quorate manages are refused.
                        maxProperties: 100
                        type: object
                      image:
                        description: >-
                          An image of that version, with etcd and etcdutl on its path. The default is
                          etcd:VERSION-0 in the image repository.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      quota:
                        description: >-
                          The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                          as 8Gi. etcd's default is 2Gi.
                        maxLength: 16384
                        x-kubernetes-int-or-string: true
                      replicas:
                        description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                        enum:
                        - 1
                        - 3
                        - 5
                        - 7
                        - 9
                        format: int32
                        type: integer
                      resources:
                        description: For each member's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Quantities by name.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Quantities by name, such as cpu and memory. With neither requests nor limits,
                              there are small default requests.
                            maxProperties: 1000
                            type: object
                        type: object
                      storage:
                        description: Each member's volume. A change replaces the members.
                        properties:
                          size:
                            description: >-
                              A quantity, of at least twice the quota. The default is 8Gi, or 1Gi more than
                              twice the quota if that is larger.
                            maxLength: 16384
                            x-kubernetes-int-or-string: true
                          storageClassName:
                            description: The default is the management cluster's default class.
                            maxLength: 16384
                            type: string
                        type: object
                      unhealthyTimeoutSeconds:
                        description: >-
                          How long a member may be unhealthy before it is replaced. The default is 300,
                          and 0 is for ever.
                        format: int32
                        maximum: 2147483647
                        minimum: 0.0
                        type: integer
                      version:
                        description: >-
                          The etcd version, from 3.5.20 on. It goes up one minor at a time. The default
                          is the one that runs, or at first 3.6.17.
                        maxLength: 16384
                        type: string
                    type: object
                type: object
              expose:
                description: The Service of the API servers.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 1048576
                      type: string
                    description: For the Service, such as those that steer a load balancer.
                    maxProperties: 64
                    type: object
                  certSANs:
                    description: More names and addresses for the API servers' certificate.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 64
                    type: array
                  loadBalancerClass:
                    description: Which implementation serves a LoadBalancer.
                    maxLength: 16384
                    type: string
                  loadBalancerSourceRanges:
                    description: Networks in CIDR notation that may use a LoadBalancer. The default is all.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 64
                    type: array
                  nodePort:
                    description: The default is any free one. It cannot be changed.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  port:
                    description: The default is 6443. It cannot be changed.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  type:
                    description: >-
                      The default is ClusterIP. It cannot be changed, since the endpoint follows from
                      it.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              imagePullSecrets:
                description: The names of Secrets for pulling the images of the pods in this cluster.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 16
                type: array
              imageRepository:
                description: Where the images are. The default is registry.k8s.io.
                maxLength: 16384
                type: string
              karmada:
                description: Makes this the control plane of a Karmada. It cannot be added or removed later.
                properties:
                  aggregatedAPIServer:
                    description: karmada-aggregated-apiserver, which serves member clusters and their proxy.
                    properties:
                      extraArgs:
                        description: More flags, or other values for Quorate's.
                        items:
                          description: A flag or a variable.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 16384
                              type: string
                            value:
                              description: Its value.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: As a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: As a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: As a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          An image in place of the default. Without a tag or a digest, it gets the
                          version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: For its container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Quantities by name.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Quantities by name, such as cpu and memory. With neither requests nor limits,
                              there are small default requests.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  controllerManager:
                    description: karmada-controller-manager.
                    properties:
                      extraArgs:
                        description: More flags, or other values for Quorate's.
                        items:
                          description: A flag or a variable.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 16384
                              type: string
                            value:
                              description: Its value.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: As a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: As a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: As a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          An image in place of the default. Without a tag or a digest, it gets the
                          version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: For its container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Quantities by name.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Quantities by name, such as cpu and memory. With neither requests nor limits,
                              there are small default requests.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  crds:
                    description: Where the release's crds.tar.gz is. The default is the release's page on GitHub.
                    properties:
                      configMapName:
                        description: A ConfigMap in this namespace.
                        maxLength: 16384
                        type: string
                      key:
                        description: The archive's key in the ConfigMap or the Secret. The default is crds.tar.gz.
                        maxLength: 16384
                        type: string
                      secretName:
                        description: A Secret in this namespace.
                        maxLength: 16384
                        type: string
                      sha256:
                        description: The archive's SHA-256, in hexadecimal. Any other archive is refused.
                        maxLength: 16384
                        type: string
                      url:
                        description: >-
                          An https URL, or an http URL together with sha256. {version} in it stands for
                          the release.
                        maxLength: 16384
                        type: string
                    type: object
                  descheduler:
                    description: karmada-descheduler. It runs only if this is set, and an empty object will do.
                    properties:
                      extraArgs:
                        description: More flags, or other values for Quorate's.
                        items:
                          description: A flag or a variable.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 16384
                              type: string
                            value:
                              description: Its value.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: As a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: As a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: As a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          An image in place of the default. Without a tag or a digest, it gets the
                          version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: For its container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Quantities by name.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Quantities by name, such as cpu and memory. With neither requests nor limits,
                              there are small default requests.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  imageRepository:
                    description: Where Karmada's images are. The default is docker.io/karmada.
                    maxLength: 16384
                    type: string
                  scheduler:
                    description: karmada-scheduler.
                    properties:
                      extraArgs:
                        description: More flags, or other values for Quorate's.
                        items:
                          description: A flag or a variable.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 16384
                              type: string
                            value:
                              description: Its value.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: As a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: As a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: As a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          An image in place of the default. Without a tag or a digest, it gets the
                          version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: For its container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Quantities by name.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Quantities by name, such as cpu and memory. With neither requests nor limits,
                              there are small default requests.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  version:
                    description: Karmada's release, such as v1.18.2. The oldest is v1.14.
                    maxLength: 256
                    type: string
                  webhook:
                    description: karmada-webhook.
                    properties:
                      extraArgs:
                        description: More flags, or other values for Quorate's.
                        items:
                          description: A flag or a variable.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 16384
                              type: string
                            value:
                              description: Its value.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: As a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: As a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: As a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          An image in place of the default. Without a tag or a digest, it gets the
                          version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: For its container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Quantities by name.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Quantities by name, such as cpu and memory. With neither requests nor limits,
                              there are small default requests.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                required:
                - version
                type: object
              konnectivity:
                description: >-
                  Tunnels for workers that the pods cannot reach. Even an empty object turns them
                  on.
                properties:
                  agentImage:
                    description: The default is kas-network-proxy/proxy-agent:v0.36.0 in the image repository.
                    maxLength: 16384
                    type: string
                  nodePort:
                    description: The default is any free one.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  port:
                    description: >-
                      The Service's port for agents, which reach it at the endpoint's host. The
                      default is 8132.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  serverImage:
                    description: The default is kas-network-proxy/proxy-server:v0.36.0 in the image repository.
                    maxLength: 16384
                    type: string
                type: object
              kubeletConfiguration:
                description: Fields of a KubeletConfiguration, for workers that join from now on.
                maxProperties: 1000
                type: object
                x-kubernetes-preserve-unknown-fields: true
              networkPolicy:
                description: What the pods may connect to, and who may connect to etcd.
                properties:
                  enabled:
                    description: Set it to false to have no NetworkPolicies. The default is true.
                    type: boolean
                  extraEgress:
                    description: >-
                      More destinations for the API server and the other components, as in a
                      NetworkPolicy's egress. Webhooks and identity providers at private addresses need a rule
                      here.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraEtcdIngress:
                    description: More clients for etcd's pods, as in a NetworkPolicy's ingress.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                type: object
              placement:
                description: Where the pods run, unless a component says otherwise.
                properties:
                  affinity:
                    description: >-
                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                      Nodes and zones.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: As in a pod.
                    maxProperties: 1000
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    maxLength: 16384
                    type: string
                  tolerations:
                    description: As in a pod.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  topologySpreadConstraints:
                    description: As in a pod. One without a labelSelector is about the component's own pods.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                type: object
              replicas:
                default: 2
                description: >-
                  The number of API servers, from 1 to 9, and the default for the other
                  components.
                format: int32
                maximum: 9.0
                minimum: 1.0
                type: integer
              scheduler:
                description: kube-scheduler.
                properties:
                  extraArgs:
                    description: More flags, or other values for Quorate's.
                    items:
                      description: A flag or a variable.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 16384
                          type: string
                        value:
                          description: Its value.
                          maxLength: 1048576
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                  extraEnvs:
                    description: As a container's env.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumeMounts:
                    description: As a container's volumeMounts.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumes:
                    description: As a pod's volumes.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  image:
                    description: >-
                      An image in place of the default. Without a tag or a digest, it gets the
                      version as its tag.
                    maxLength: 16384
                    type: string
                  placement:
                    description: Each field that is set takes the place of that in spec.placement.
                    properties:
                      affinity:
                        description: >-
                          As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                          Nodes and zones.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: As in a pod.
                        maxProperties: 1000
                        type: object
                      priorityClassName:
                        description: As in a pod.
                        maxLength: 16384
                        type: string
                      tolerations:
                        description: As in a pod.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      topologySpreadConstraints:
                        description: As in a pod. One without a labelSelector is about the component's own pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  replicas:
                    description: The default is spec.replicas.
                    format: int32
                    maximum: 9.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: For its container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: Quantities by name.
                        maxProperties: 1000
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: >-
                          Quantities by name, such as cpu and memory. With neither requests nor limits,
                          there are small default requests.
                        maxProperties: 1000
                        type: object
                    type: object
                type: object
              version:
                description: The Kubernetes version, from v1.31 on. It goes up one minor at a time.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: spec.version must be a Kubernetes version from v1.31 on, such as v1.34.3
                  rule: >-
                    self.matches('^\\s*v?1[.](3[1-9]|[4-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?\\s*$')
            required:
            - version
            type: object
            x-kubernetes-validations:
            - message: >-
                spec.etcd cannot be changed to another etcd, which would not have the cluster's
                data
              rule: >-
                (has(self.etcd) && has(self.etcd.clusterRef)) == (has(oldSelf.etcd) &&
                has(oldSelf.etcd.clusterRef)) && (has(self.etcd) && has(self.etcd.external)) ==
                (has(oldSelf.etcd) && has(oldSelf.etcd.external)) && (!(has(self.etcd) &&
                has(self.etcd.clusterRef)) || self.etcd.clusterRef == oldSelf.etcd.clusterRef)
            - message: >-
                spec.backup is for etcd as pods; with spec.etcd.clusterRef, set it on the
                EtcdadmCluster
              rule: "!has(self.backup) || !((has(self.etcd) && has(self.etcd.clusterRef)) || (has(self.etcd) && has(self.etcd.external)))"
            - message: spec.karmada cannot be added or removed
              rule: has(self.karmada) == has(oldSelf.karmada)
            - message: spec.konnectivity is for workers, and with spec.karmada there are none
              rule: "!has(self.karmada) || !has(self.konnectivity)"
            - message: spec.expose.type cannot be changed, since the cluster's endpoint follows from it
              rule: "(has(self.expose) && has(self.expose.type) ? self.expose.type : 'ClusterIP') == (has(oldSelf.expose) && has(oldSelf.expose.type) ? oldSelf.expose.type : 'ClusterIP')"
            - message: spec.expose.port cannot be changed, since the cluster's endpoint follows from it
              rule: "(has(self.expose) && has(self.expose.port) ? self.expose.port : 6443) == (has(oldSelf.expose) && has(oldSelf.expose.port) ? oldSelf.expose.port : 6443)"
            - message: >-
                spec.expose.nodePort cannot be changed, since the cluster's endpoint follows
                from it
              rule: "(has(self.expose) && has(self.expose.nodePort) ? self.expose.nodePort : 0) == (has(oldSelf.expose) && has(oldSelf.expose.nodePort) ? oldSelf.expose.nodePort : 0)"
          status:
            description: The control plane as last seen.
            properties:
              availableReplicas:
                description: The number of those that are available.
                format: int32
                type: integer
              backup:
                description: How backups stand, if spec.backup is set.
                properties:
                  lastSnapshot:
                    description: The newest EtcdSnapshot that was verified.
                    type: string
                  lastSnapshotTime:
                    description: When that one was taken.
                    format: date-time
                    type: string
                  message:
                    description: The same for people.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      When the schedule asks for the next. It is in the past while that one is
                      outstanding.
                    format: date-time
                    type: string
                  reason:
                    description: What is wrong with backups, in one CamelCase word. Absent while all is well.
                    type: string
                  warning:
                    description: >-
                      What deserves attention although backups work, such as a store that is
                      unencrypted without saying so.
                    type: string
                type: object
              certificateExpiry:
                description: When the first certificate expires that Quorate renews.
                format: date-time
                type: string
              conditions:
                description: Available says whether the API works, and Ready whether all is as wanted.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              etcd:
                description: >-
                  etcd, wherever it runs. Its endpoints are all that any API server has, and a
                  pod's member has its name under machine.
                properties:
                  endpoints:
                    description: The client URLs.
                    items:
                      type: string
                    type: array
                  members:
                    description: The members or, for an external etcd, what answers at each endpoint.
                    items:
                      description: One etcd member.
                      properties:
                        alarms:
                          description: "The alarms that it has raised: NOSPACE or CORRUPT."
                          items:
                            type: string
                          type: array
                        certificateExpiry:
                          description: When the certificate that it serves expires.
                          format: date-time
                          type: string
                        clientURL:
                          description: Where clients reach it.
                          type: string
                        databaseSize:
                          description: The size of its database file, rounded up to two digits of MiB, such as 120Mi.
                          type: string
                        healthy:
                          description: True if it answers, has a leader and is up to date.
                          type: boolean
                        id:
                          description: The member id, in hexadecimal as etcdctl prints it.
                          type: string
                        leader:
                          description: True for the leader.
                          type: boolean
                        learner:
                          description: True while it catches up and has no vote.
                          type: boolean
                        machine:
                          description: The Machine that it runs on. Absent if there is none.
                          type: string
                        message:
                          description: Why it is not healthy.
                          type: string
                        peerURL:
                          description: Where the other members reach it.
                          type: string
                        unhealthySince:
                          description: Since when it has been failing, as far as that counts towards its replacement.
                          format: date-time
                          type: string
                        version:
                          description: Its etcd version.
                          type: string
                      required:
                      - healthy
                      - id
                      - leader
                      - learner
                      - peerURL
                      type: object
                    type: array
                type: object
              externalManagedControlPlane:
                description: Always true. It tells Cluster API that the control plane has no Nodes.
                type: boolean
              initialization:
                description: Milestones that Cluster API waits for.
                properties:
                  controlPlaneInitialized:
                    description: True once the API has answered and workers can join.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: The number of those that are ready.
                format: int32
                type: integer
              replicas:
                description: The number of API servers' pods.
                format: int32
                type: integer
              selector:
                description: The label selector of those pods.
                type: string
              upToDateReplicas:
                description: The number of those that are as the spec asks.
                format: int32
                type: integer
              version:
                description: The lowest Kubernetes version that runs.
                type: string
            type: object
        required:
        - spec
        title: QuorateHostedControlPlane
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: quoratehostedcontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateHostedControlPlaneTemplate
    plural: quoratehostedcontrolplanetemplates
    shortNames:
    - qhcpt
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A QuorateHostedControlPlane for a ClusterClass.
        properties:
          spec:
            description: The template.
            properties:
              template:
                description: What a control plane is made from.
                properties:
                  metadata:
                    description: For the control plane.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Annotations. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Labels. Those that Quorate or Cluster API set are refused.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: The control plane that is wanted.
                    properties:
                      addons:
                        description: CoreDNS and kube-proxy.
                        properties:
                          coreDNS:
                            description: >-
                              The cluster's DNS. Once it is there, only its image and its role are kept in
                              step.
                            properties:
                              enabled:
                                description: The default is true.
                                type: boolean
                              imageRepository:
                                description: Where the image called coredns is. The default is that of the other images.
                                maxLength: 16384
                                type: string
                              imageTag:
                                description: The default is the one that kubeadm has for the control plane's version.
                                maxLength: 16384
                                type: string
                            type: object
                          kubeProxy:
                            description: The Service proxy. Its image follows the control plane's version.
                            properties:
                              configuration:
                                description: Fields of a KubeProxyConfiguration, such as mode.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              enabled:
                                description: The default is true.
                                type: boolean
                            type: object
                        type: object
                      apiServer:
                        description: kube-apiserver.
                        properties:
                          extraArgs:
                            description: More flags, or other values for Quorate's.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          extraEnvs:
                            description: As a container's env.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumeMounts:
                            description: As a container's volumeMounts.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumes:
                            description: As a pod's volumes.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          image:
                            description: >-
                              An image in place of the default. Without a tag or a digest, it gets the
                              version as its tag.
                            maxLength: 16384
                            type: string
                          placement:
                            description: Each field that is set takes the place of that in spec.placement.
                            properties:
                              affinity:
                                description: >-
                                  As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                  Nodes and zones.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: As in a pod.
                                maxProperties: 1000
                                type: object
                              priorityClassName:
                                description: As in a pod.
                                maxLength: 16384
                                type: string
                              tolerations:
                                description: As in a pod.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              topologySpreadConstraints:
                                description: As in a pod. One without a labelSelector is about the component's own pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          replicas:
                            description: "Refused: this is spec.replicas."
                            format: int32
                            maximum: 9.0
                            minimum: 1.0
                            type: integer
                            x-kubernetes-validations:
                            - message: set spec.replicas instead
                              rule: "false"
                          resources:
                            description: For its container.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: Quantities by name.
                                maxProperties: 1000
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: >-
                                  Quantities by name, such as cpu and memory. With neither requests nor limits,
                                  there are small default requests.
                                maxProperties: 1000
                                type: object
                            type: object
                        type: object
                      backup:
                        description: Snapshots of etcd as pods.
                        properties:
                          retention:
                            description: How many of those that Quorate took by itself are kept.
                            properties:
                              count:
                                description: How many to keep. The default is 10.
                                format: int32
                                maximum: 1000.0
                                minimum: 1.0
                                type: integer
                              maxAgeDays:
                                description: Also delete those that are this much older than the newest.
                                format: int32
                                maximum: 36500.0
                                minimum: 1.0
                                type: integer
                            type: object
                          schedule:
                            description: "When to take one: a cron expression in UTC, such as \"0 */6 * * *\" or \"@daily\"."
                            maxLength: 128
                            type: string
                          store:
                            description: Where snapshots go. With a store, one is also taken before each upgrade.
                            properties:
                              encryption:
                                description: "Encrypts snapshots with age. A store that snapshots are written to must have this, or say unencrypted: true."
                                minProperties: 1
                                properties:
                                  recipients:
                                    description: Public keys, which start with age1. They are enough to take snapshots.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 16
                                    type: array
                                  secretName:
                                    description: >-
                                      A Secret with files of age-keygen, under any keys. A restore needs it.
                                      Snapshots are encrypted to its keys too.
                                    maxLength: 253
                                    type: string
                                type: object
                              folder:
                                description: A folder on a volume that the manager has mounted.
                                properties:
                                  path:
                                    description: >-
                                      Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The
                                      default is that folder itself.
                                    maxLength: 512
                                    type: string
                                type: object
                              legacyUnencrypted:
                                description: >-
                                  Quorate sets this on a store that an earlier release accepted with neither
                                  encryption nor unencrypted, so that the object can still be moved. It removes it once
                                  the store has one of them.
                                type: boolean
                              s3:
                                description: A bucket of S3, or of a server that speaks its protocol.
                                properties:
                                  bucket:
                                    description: Its name. It must exist.
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                  checksums:
                                    description: >-
                                      Whether uploads carry a SHA-256 checksum, which buckets with Object Lock demand
                                      and some servers refuse. By default AWS gets one, and another server only if it
                                      refuses an upload without.
                                    type: boolean
                                  endpoint:
                                    description: The server's URL, such as https://s3.example:9000. The default is AWS.
                                    maxLength: 512
                                    type: string
                                  kmsKeyID:
                                    description: The KMS key for serverSideEncryption, which then defaults to aws:kms.
                                    maxLength: 2048
                                    type: string
                                  prefix:
                                    description: What every key starts with, such as etcd/production.
                                    maxLength: 512
                                    type: string
                                  region:
                                    description: The bucket's region. The default is us-east-1.
                                    maxLength: 64
                                    type: string
                                  secretName:
                                    description: >-
                                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have
                                      AWS_SESSION_TOKEN, and under ca.crt the CAs to trust in place of the system's.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  serverSideEncryption:
                                    description: "Asks the server to encrypt what it stores, for buckets whose policy demands that: AES256, aws:kms or aws:kms:dsse. It does not replace the store's encryption, since whoever may read the bucket still gets the plain file."
                                    enum:
                                    - AES256
                                    - aws:kms
                                    - aws:kms:dsse
                                    type: string
                                  virtualHostedStyle:
                                    description: >-
                                      Puts the bucket in the host name and not in the path, for servers that take
                                      only that.
                                    type: boolean
                                required:
                                - bucket
                                - secretName
                                type: object
                              unencrypted:
                                description: >-
                                  Set this to true to store snapshots in the clear. Whoever reads the store can
                                  then read the cluster's Secrets.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: a store has exactly one of s3 and folder
                              rule: has(self.s3) != has(self.folder)
                            - message: "a store cannot have both encryption and unencrypted: true"
                              rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                        required:
                        - store
                        type: object
                      certificates:
                        description: How long certificates last.
                        properties:
                          validitySeconds:
                            description: >-
                              For all but the CAs. Each is renewed when a third of this is left. The default
                              is a year.
                            format: int32
                            maximum: 2147483647
                            minimum: 60.0
                            type: integer
                        type: object
                      controllerManager:
                        description: kube-controller-manager.
                        properties:
                          extraArgs:
                            description: More flags, or other values for Quorate's.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          extraEnvs:
                            description: As a container's env.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumeMounts:
                            description: As a container's volumeMounts.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumes:
                            description: As a pod's volumes.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          image:
                            description: >-
                              An image in place of the default. Without a tag or a digest, it gets the
                              version as its tag.
                            maxLength: 16384
                            type: string
                          placement:
                            description: Each field that is set takes the place of that in spec.placement.
                            properties:
                              affinity:
                                description: >-
                                  As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                  Nodes and zones.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: As in a pod.
                                maxProperties: 1000
                                type: object
                              priorityClassName:
                                description: As in a pod.
                                maxLength: 16384
                                type: string
                              tolerations:
                                description: As in a pod.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              topologySpreadConstraints:
                                description: As in a pod. One without a labelSelector is about the component's own pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          replicas:
                            description: The default is spec.replicas.
                            format: int32
                            maximum: 9.0
                            minimum: 1.0
                            type: integer
                          resources:
                            description: For its container.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: Quantities by name.
                                maxProperties: 1000
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: >-
                                  Quantities by name, such as cpu and memory. With neither requests nor limits,
                                  there are small default requests.
                                maxProperties: 1000
                                type: object
                            type: object
                        type: object
                      etcd:
                        description: "Where the cluster's data is: in at most one of three places, which cannot be changed. The default is pods."
                        maxProperties: 1
                        properties:
                          clusterRef:
                            description: An EtcdadmCluster of the same Cluster, which you create.
                            properties:
                              name:
                                description: Its name.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          external:
                            description: An etcd that you run.
                            properties:
                              endpoints:
                                description: >-
                                  The members' client URLs, such as https://etcd-1.example:2379. A change
                                  replaces the API servers' pods.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 9
                                minItems: 1
                                type: array
                            required:
                            - endpoints
                            type: object
                          pods:
                            description: Members as pods, each on a volume.
                            properties:
                              extraArgs:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: More etcd settings, by flag name. Those that Quorate manages are refused.
                                maxProperties: 100
                                type: object
                              image:
                                description: >-
                                  An image of that version, with etcd and etcdutl on its path. The default is
                                  etcd:VERSION-0 in the image repository.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                      Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: As in a pod.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: As in a pod.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: As in a pod.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: As in a pod. One without a labelSelector is about the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              quota:
                                description: >-
                                  The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                                  as 8Gi. etcd's default is 2Gi.
                                maxLength: 16384
                                x-kubernetes-int-or-string: true
                              replicas:
                                description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                                enum:
                                - 1
                                - 3
                                - 5
                                - 7
                                - 9
                                format: int32
                                type: integer
                              resources:
                                description: For each member's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Quantities by name.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Quantities by name, such as cpu and memory. With neither requests nor limits,
                                      there are small default requests.
                                    maxProperties: 1000
                                    type: object
                                type: object
                              storage:
                                description: Each member's volume. A change replaces the members.
                                properties:
                                  size:
                                    description: >-
                                      A quantity, of at least twice the quota. The default is 8Gi, or 1Gi more than
                                      twice the quota if that is larger.
                                    maxLength: 16384
                                    x-kubernetes-int-or-string: true
                                  storageClassName:
                                    description: The default is the management cluster's default class.
                                    maxLength: 16384
                                    type: string
                                type: object
                              unhealthyTimeoutSeconds:
                                description: >-
                                  How long a member may be unhealthy before it is replaced. The default is 300,
                                  and 0 is for ever.
                                format: int32
                                maximum: 2147483647
                                minimum: 0.0
                                type: integer
                              version:
                                description: >-
                                  The etcd version, from 3.5.20 on. It goes up one minor at a time. The default
                                  is the one that runs, or at first 3.6.17.
                                maxLength: 16384
                                type: string
                            type: object
                        type: object
                      expose:
                        description: The Service of the API servers.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 1048576
                              type: string
                            description: For the Service, such as those that steer a load balancer.
                            maxProperties: 64
                            type: object
                          certSANs:
                            description: More names and addresses for the API servers' certificate.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 64
                            type: array
                          loadBalancerClass:
                            description: Which implementation serves a LoadBalancer.
                            maxLength: 16384
                            type: string
                          loadBalancerSourceRanges:
                            description: Networks in CIDR notation that may use a LoadBalancer. The default is all.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 64
                            type: array
                          nodePort:
                            description: The default is any free one. It cannot be changed.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          port:
                            description: The default is 6443. It cannot be changed.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          type:
                            description: >-
                              The default is ClusterIP. It cannot be changed, since the endpoint follows from
                              it.
                            enum:
                            - ClusterIP
                            - NodePort
                            - LoadBalancer
                            type: string
                        type: object
                      imagePullSecrets:
                        description: The names of Secrets for pulling the images of the pods in this cluster.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 16
                        type: array
                      imageRepository:
                        description: Where the images are. The default is registry.k8s.io.
                        maxLength: 16384
                        type: string
                      karmada:
                        description: Makes this the control plane of a Karmada. It cannot be added or removed later.
                        properties:
                          aggregatedAPIServer:
                            description: karmada-aggregated-apiserver, which serves member clusters and their proxy.
                            properties:
                              extraArgs:
                                description: More flags, or other values for Quorate's.
                                items:
                                  description: A flag or a variable.
                                  properties:
                                    name:
                                      description: Its name.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: As a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: As a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: As a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  An image in place of the default. Without a tag or a digest, it gets the
                                  version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                      Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: As in a pod.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: As in a pod.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: As in a pod.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: As in a pod. One without a labelSelector is about the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: For its container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Quantities by name.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Quantities by name, such as cpu and memory. With neither requests nor limits,
                                      there are small default requests.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          controllerManager:
                            description: karmada-controller-manager.
                            properties:
                              extraArgs:
                                description: More flags, or other values for Quorate's.
                                items:
                                  description: A flag or a variable.
                                  properties:
                                    name:
                                      description: Its name.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: As a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: As a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: As a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  An image in place of the default. Without a tag or a digest, it gets the
                                  version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                      Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: As in a pod.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: As in a pod.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: As in a pod.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: As in a pod. One without a labelSelector is about the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: For its container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Quantities by name.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Quantities by name, such as cpu and memory. With neither requests nor limits,
                                      there are small default requests.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          crds:
                            description: Where the release's crds.tar.gz is. The default is the release's page on GitHub.
                            properties:
                              configMapName:
                                description: A ConfigMap in this namespace.
                                maxLength: 16384
                                type: string
                              key:
                                description: The archive's key in the ConfigMap or the Secret. The default is crds.tar.gz.
                                maxLength: 16384
                                type: string
                              secretName:
                                description: A Secret in this namespace.
                                maxLength: 16384
                                type: string
                              sha256:
                                description: The archive's SHA-256, in hexadecimal. Any other archive is refused.
                                maxLength: 16384
                                type: string
                              url:
                                description: >-
                                  An https URL, or an http URL together with sha256. {version} in it stands for
                                  the release.
                                maxLength: 16384
                                type: string
                            type: object
                          descheduler:
                            description: karmada-descheduler. It runs only if this is set, and an empty object will do.
                            properties:
                              extraArgs:
                                description: More flags, or other values for Quorate's.
                                items:
                                  description: A flag or a variable.
                                  properties:
                                    name:
                                      description: Its name.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: As a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: As a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: As a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  An image in place of the default. Without a tag or a digest, it gets the
                                  version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                      Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: As in a pod.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: As in a pod.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: As in a pod.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: As in a pod. One without a labelSelector is about the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: For its container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Quantities by name.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Quantities by name, such as cpu and memory. With neither requests nor limits,
                                      there are small default requests.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          imageRepository:
                            description: Where Karmada's images are. The default is docker.io/karmada.
                            maxLength: 16384
                            type: string
                          scheduler:
                            description: karmada-scheduler.
                            properties:
                              extraArgs:
                                description: More flags, or other values for Quorate's.
                                items:
                                  description: A flag or a variable.
                                  properties:
                                    name:
                                      description: Its name.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: As a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: As a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: As a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  An image in place of the default. Without a tag or a digest, it gets the
                                  version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                      Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: As in a pod.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: As in a pod.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: As in a pod.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: As in a pod. One without a labelSelector is about the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: For its container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Quantities by name.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Quantities by name, such as cpu and memory. With neither requests nor limits,
                                      there are small default requests.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          version:
                            description: Karmada's release, such as v1.18.2. The oldest is v1.14.
                            maxLength: 256
                            type: string
                          webhook:
                            description: karmada-webhook.
                            properties:
                              extraArgs:
                                description: More flags, or other values for Quorate's.
                                items:
                                  description: A flag or a variable.
                                  properties:
                                    name:
                                      description: Its name.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: As a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: As a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: As a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  An image in place of the default. Without a tag or a digest, it gets the
                                  version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                      Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: As in a pod.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: As in a pod.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: As in a pod.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: As in a pod. One without a labelSelector is about the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: For its container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Quantities by name.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Quantities by name, such as cpu and memory. With neither requests nor limits,
                                      there are small default requests.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                        required:
                        - version
                        type: object
                      konnectivity:
                        description: >-
                          Tunnels for workers that the pods cannot reach. Even an empty object turns them
                          on.
                        properties:
                          agentImage:
                            description: The default is kas-network-proxy/proxy-agent:v0.36.0 in the image repository.
                            maxLength: 16384
                            type: string
                          nodePort:
                            description: The default is any free one.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          port:
                            description: >-
                              The Service's port for agents, which reach it at the endpoint's host. The
                              default is 8132.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          serverImage:
                            description: The default is kas-network-proxy/proxy-server:v0.36.0 in the image repository.
                            maxLength: 16384
                            type: string
                        type: object
                      kubeletConfiguration:
                        description: Fields of a KubeletConfiguration, for workers that join from now on.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      networkPolicy:
                        description: What the pods may connect to, and who may connect to etcd.
                        properties:
                          enabled:
                            description: Set it to false to have no NetworkPolicies. The default is true.
                            type: boolean
                          extraEgress:
                            description: >-
                              More destinations for the API server and the other components, as in a
                              NetworkPolicy's egress. Webhooks and identity providers at private addresses need a rule
                              here.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraEtcdIngress:
                            description: More clients for etcd's pods, as in a NetworkPolicy's ingress.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      placement:
                        description: Where the pods run, unless a component says otherwise.
                        properties:
                          affinity:
                            description: >-
                              As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                              Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: As in a pod.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: As in a pod.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: As in a pod. One without a labelSelector is about the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      scheduler:
                        description: kube-scheduler.
                        properties:
                          extraArgs:
                            description: More flags, or other values for Quorate's.
                            items:
                              description: A flag or a variable.
                              properties:
                                name:
                                  description: Its name.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: Its value.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          extraEnvs:
                            description: As a container's env.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumeMounts:
                            description: As a container's volumeMounts.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumes:
                            description: As a pod's volumes.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          image:
                            description: >-
                              An image in place of the default. Without a tag or a digest, it gets the
                              version as its tag.
                            maxLength: 16384
                            type: string
                          placement:
                            description: Each field that is set takes the place of that in spec.placement.
                            properties:
                              affinity:
                                description: >-
                                  As in a pod. Unless it has podAntiAffinity, a component's pods prefer different
                                  Nodes and zones.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: As in a pod.
                                maxProperties: 1000
                                type: object
                              priorityClassName:
                                description: As in a pod.
                                maxLength: 16384
                                type: string
                              tolerations:
                                description: As in a pod.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              topologySpreadConstraints:
                                description: As in a pod. One without a labelSelector is about the component's own pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          replicas:
                            description: The default is spec.replicas.
                            format: int32
                            maximum: 9.0
                            minimum: 1.0
                            type: integer
                          resources:
                            description: For its container.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: Quantities by name.
                                maxProperties: 1000
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: >-
                                  Quantities by name, such as cpu and memory. With neither requests nor limits,
                                  there are small default requests.
                                maxProperties: 1000
                                type: object
                            type: object
                        type: object
                    type: object
                type: object
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: clusterversions.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  names:
    kind: ClusterVersion
    plural: clusterversions
    shortNames:
    - cv
    singular: clusterversion
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The StatefulSets and Services that VirtualClusters are made from. It is in no
          namespace.
        properties:
          spec:
            description: The three components.
            properties:
              apiServer:
                description: The API server. Its StatefulSet is called apiserver, and it needs a Service.
                properties:
                  service:
                    description: A whole Service.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  statefulset:
                    description: A whole StatefulSet.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              controllerManager:
                description: The controller manager. Its StatefulSet is called controller-manager.
                properties:
                  service:
                    description: A whole Service.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  statefulset:
                    description: A whole StatefulSet.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              etcd:
                description: etcd. Its StatefulSet is called etcd, and it needs a Service.
                properties:
                  service:
                    description: A whole Service.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  statefulset:
                    description: A whole StatefulSet.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              networkPolicy:
                description: What the pods may connect to, and who may connect to etcd.
                properties:
                  enabled:
                    description: Set it to false to have no NetworkPolicies. The default is true.
                    type: boolean
                  extraEgress:
                    description: >-
                      More destinations for the API server and the other components, as in a
                      NetworkPolicy's egress. Webhooks and identity providers at private addresses need a rule
                      here.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraEtcdIngress:
                    description: More clients for etcd's pods, as in a NetworkPolicy's ingress.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                type: object
            required:
            - apiServer
            - etcd
            type: object
        required:
        - spec
        title: ClusterVersion
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: virtualclusters.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  names:
    kind: VirtualCluster
    plural: virtualclusters
    shortNames:
    - vc
    singular: virtualcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterVersionName
      name: ClusterVersion
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.endpoint
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.clusterNamespace
      name: Cluster-Namespace
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Kubernetes API with no nodes, made from a ClusterVersion in a namespace of
          its own.
        properties:
          spec:
            description: The control plane that is wanted.
            properties:
              clusterDomain:
                description: >-
                  The API server's certificate names kubernetes.default.svc in this domain. The
                  default is cluster.local.
                maxLength: 200
                type: string
              clusterVersionName:
                description: The ClusterVersion. It need not exist yet, and its changes are followed.
                maxLength: 253
                pattern: ^\s*[a-z0-9]([-.a-z0-9]*[a-z0-9])?\s*$
                type: string
              etcdStorage:
                description: >-
                  The claim that each etcd member gets if the ClusterVersion gives it no lasting
                  volume. It counts only for a new etcd.
                properties:
                  enabled:
                    description: >-
                      Set it to false for a cluster whose data may be lost at any restart. The
                      default is true.
                    type: boolean
                  size:
                    description: A quantity. The default is 5Gi.
                    maxLength: 16384
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: The default is the management cluster's default class.
                    maxLength: 253
                    type: string
                type: object
              opaqueMetaPrefixes:
                description: For the pod syncer too.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 1000
                type: array
              pkiExpireDays:
                description: How long certificates last, but for the CA's. 0 is the default, 365.
                format: int64
                maximum: 3650.0
                minimum: 0.0
                type: integer
              serviceCidr:
                description: >-
                  The range of the tenant's Services, or two joined by a comma. It overrides the
                  ClusterVersion's.
                maxLength: 100
                type: string
              transparentMetaPrefixes:
                description: For the pod syncer, which is a separate program. Quorate does not use it.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 1000
                type: array
            required:
            - clusterVersionName
            type: object
          status:
            description: How the control plane is doing.
            properties:
              clusterNamespace:
                description: The namespace with its pods and Secrets.
                type: string
              conditions:
                description: Ready is true in phase Running.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              endpoint:
                description: The URL in the Secret admin-kubeconfig.
                type: string
              message:
                description: The same for people.
                type: string
              notes:
                description: >-
                  What was changed in the ClusterVersion's manifests, and what is amiss in them.
                  Each was an event when it was new.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: Pending, Running, Updating or Error. An error ends when its cause does.
                type: string
              reason:
                description: The cause of the phase in one CamelCase word, for programs.
                type: string
            type: object
        required:
        - spec
        title: VirtualCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
