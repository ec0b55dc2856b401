//! The real AWS provider against moto. moto boots nothing, so these tests check what the provider has asked for.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Once;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::{generate, items, object_of, text};
use crate::support::{TestNamespace, lab_path, run, wait_for, wait_until};

/// The source that the template names when no route from the manager is wanted.
const NOBODY: &str = "255.255.255.255/32";

/// Calls moto, and returns its answer with binary values in base64.
fn aws(service: &str, operation: &str, arguments: Value) -> Value {
    let script = "import base64, boto3, json, sys
client = boto3.client(sys.argv[1], 'us-east-1', endpoint_url='http://127.0.0.1:16461', aws_access_key_id='lab', aws_secret_access_key='lab')
answer = getattr(client, sys.argv[2])(**json.loads(sys.argv[3]))
print(json.dumps(answer, default=lambda value: base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)))";
    let environment = ["--ignore-environment", "AWS_EC2_METADATA_DISABLED=true"];
    let python = lab_path("QUORATE_LAB_STATE").join("bin/moto-python");
    let call = [
        python.to_str().unwrap(),
        "-c",
        script,
        service,
        operation,
        &arguments.to_string(),
    ];
    serde_json::from_str(&run("env", &[&environment[..], &call].concat())).unwrap()
}

/// Creates the instance profile that `clusterawsadm` would, unless an earlier run in this lab has.
fn prepare_account() {
    let name = "control-plane.cluster-api-provider-aws.sigs.k8s.io";
    if !aws("iam", "list_instance_profiles", json!({}))
        .to_string()
        .contains(name)
    {
        aws(
            "iam",
            "create_instance_profile",
            json!({"InstanceProfileName": name}),
        );
    }
}

/// Returns the template's objects. The provider finds a cluster's resources by its name, so each test has its own.
fn objects(namespace: &TestNamespace, variables: &[&str]) -> Vec<Value> {
    static ACCOUNT: Once = Once::new();
    ACCOUNT.call_once(prepare_account);
    let common = [
        "AWS_REGION=us-east-1",
        "AWS_SSH_KEY_NAME=",
        "AWS_CONTROL_PLANE_MACHINE_TYPE=t3.large",
        "AWS_NODE_MACHINE_TYPE=t3.large",
    ];
    let mut objects = generate(namespace, "aws", &[&common, variables].concat());
    let cluster = &mut object_of(&mut objects, "AWSCluster")["spec"];
    // The load balancer's name cannot resolve in the lab.
    cluster["controlPlaneLoadBalancer"]["dnsResolutionCheck"] = json!("None");
    // moto fails on the other of the provider's two default rules for Calico, which is for IP in IP and has no ports.
    let bgp = json!({"description": "BGP", "protocol": "tcp", "fromPort": 179, "toPort": 179});
    cluster["network"]["cni"] = json!({"cniIngressRules": [bgp]});
    serde_json::from_str(&json!(objects).to_string().replace("demo", &namespace.name)).unwrap()
}

/// The resources of one cluster, as moto has them.
struct Cloud<'a> {
    namespace: &'a TestNamespace,
    groups: Vec<Value>,
}

impl<'a> Cloud<'a> {
    /// Waits until the provider has made this many instances, and has nothing more to do to them.
    fn with_instances(namespace: &'a TestNamespace, count: usize) -> Self {
        wait_until("the instances are ready", || {
            let machines = namespace.provider_objects("awsmachines");
            let is_ready = |machine: &&Value| {
                let mut conditions = items(&machine["status"]["conditions"]).iter();
                conditions.any(|condition| {
                    condition["type"] == "SecurityGroupsReady" && condition["status"] == "True"
                })
            };
            machines.iter().filter(is_ready).count() == count
        });
        let groups = aws("ec2", "describe_security_groups", owned_by(namespace));
        let groups = items(&groups["SecurityGroups"]).to_vec();
        Self { namespace, groups }
    }

    /// Returns the role, such as `node`, of one of the cluster's security groups.
    fn role(&self, id: &Value) -> String {
        let group = self.groups.iter().find(|group| group["GroupId"] == *id);
        text(&group.unwrap()["GroupName"])[self.namespace.name.len() + 1..].into()
    }

    fn roles_of(&self, instance: &Value) -> BTreeSet<String> {
        let groups = items(&instance["NetworkInterfaces"][0]["Groups"]).iter();
        groups.map(|group| self.role(&group["GroupId"])).collect()
    }

    /// Returns each way to a TCP port, as `GROUP from SOURCE`.
    fn ways_to(&self, port: u64) -> Vec<String> {
        let mut ways = BTreeSet::new();
        for group in &self.groups {
            for rule in items(&group["IpPermissions"]) {
                let ports = rule["FromPort"].as_u64()..=rule["ToPort"].as_u64();
                if rule["IpProtocol"] != "-1"
                    && !(rule["IpProtocol"] == "tcp" && ports.contains(&Some(port)))
                {
                    continue;
                }
                let groups = items(&rule["UserIdGroupPairs"])
                    .iter()
                    .map(|pair| self.role(&pair["GroupId"]));
                let ranges = items(&rule["IpRanges"])
                    .iter()
                    .map(|range| text(&range["CidrIp"]).to_string());
                let to = self.role(&group["GroupId"]);
                ways.extend(
                    groups
                        .chain(ranges)
                        .map(|source| format!("{to} from {source}")),
                );
            }
        }
        Vec::from_iter(ways)
    }

    /// Checks that only the control plane's group and the manager reach etcd, and so no worker does.
    #[track_caller]
    fn assert_etcd_is_open_only_to(&self, manager: &str) {
        let between_hosts = "controlplane from controlplane";
        for port in [2378, 2379] {
            assert_eq!(
                self.ways_to(port),
                [&format!("controlplane from {manager}"), between_hosts]
            );
        }
        assert_eq!(self.ways_to(2380), [between_hosts]);
    }

    /// Returns the ids of the instances behind the load balancer.
    fn targets(&self) -> BTreeSet<String> {
        let [cluster] = self
            .namespace
            .provider_objects("awsclusters")
            .try_into()
            .unwrap();
        let balancer = &cluster["status"]["networkStatus"]["apiServerElb"]["arn"];
        let groups = aws(
            "elbv2",
            "describe_target_groups",
            json!({"LoadBalancerArn": balancer}),
        );
        let group = &groups["TargetGroups"][0];
        assert_eq!(group["Port"], 6443);
        let targets = aws(
            "elbv2",
            "describe_target_health",
            json!({"TargetGroupArn": group["TargetGroupArn"]}),
        );
        let targets = items(&targets["TargetHealthDescriptions"]).iter();
        targets
            .map(|target| text(&target["Target"]["Id"]).into())
            .collect()
    }

    /// Checks that each host's bootstrap data is whole in Secrets Manager, and that its user data only points there.
    #[track_caller]
    fn assert_bootstrap_data_is_secret(&self) {
        for machine in self.namespace.provider_objects("awsmachines") {
            let Some(instance) = machine["spec"]["instanceID"].as_str() else {
                continue;
            };
            let stored = &machine["spec"]["cloudInit"];
            let prefix = text(&stored["secretPrefix"]);
            let mut packed = Vec::new();
            for index in 0..stored["secretCount"].as_u64().unwrap() {
                let chunk = aws(
                    "secretsmanager",
                    "get_secret_value",
                    json!({"SecretId": format!("{prefix}-{index}")}),
                );
                packed.extend(decode(&chunk["SecretBinary"]));
            }
            let owner = self
                .namespace
                .get("Machine", text(&machine["metadata"]["name"]));
            let data = self
                .namespace
                .secret(text(&owner["spec"]["bootstrap"]["dataSecretName"]), "value");
            assert!(gunzip(&packed) == data, "the data of {instance} differs");

            let attribute = json!({"InstanceId": instance, "Attribute": "userData"});
            let user_data =
                decode(&aws("ec2", "describe_instance_attribute", attribute)["UserData"]["Value"]);
            assert!(user_data.len() <= 16 * 1024);
            let user_data = String::from_utf8(user_data).unwrap();
            assert!(user_data.contains(prefix) && !user_data.contains("/opt/quorate"));
        }
    }
}

fn owned_by(namespace: &TestNamespace) -> Value {
    let tag = format!(
        "tag:sigs.k8s.io/cluster-api-provider-aws/cluster/{}",
        namespace.name
    );
    json!({"Filters": [{"Name": tag, "Values": ["owned"]}]})
}

fn running_instances(namespace: &TestNamespace) -> Vec<Value> {
    let answer = aws("ec2", "describe_instances", owned_by(namespace));
    let instances = items(&answer["Reservations"])
        .iter()
        .flat_map(|reservation| items(&reservation["Instances"]));
    instances
        .filter(|instance| instance["State"]["Name"] == "running")
        .cloned()
        .collect()
}

fn decode(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(value)).unwrap()
}

fn gunzip(packed: &[u8]) -> String {
    let mut unpacked = String::new();
    GzDecoder::new(packed)
        .read_to_string(&mut unpacked)
        .unwrap();
    unpacked
}

/// Deletes the Cluster, and checks that no instance and no secret of it is left.
fn delete_cluster(namespace: &TestNamespace) {
    namespace.kubectl(&["delete", "cluster", &namespace.name, "--timeout=300s"]);
    assert!(running_instances(namespace).is_empty());
    let secrets = aws("secretsmanager", "list_secrets", json!({}));
    assert!(!secrets.to_string().contains(&namespace.name), "{secrets}");
}

#[test]
fn stacked_hosts_are_spread_and_balanced_and_their_etcd_is_closed_to_workers() {
    let namespace = TestNamespace::new("aws-stacked");
    namespace.apply(&objects(&namespace, &["CONTROL_PLANE_MACHINE_COUNT=3"]));
    let cloud = Cloud::with_instances(&namespace, 3);
    cloud.assert_etcd_is_open_only_to(NOBODY);
    cloud.assert_bootstrap_data_is_secret();

    let instances = running_instances(&namespace);
    let distinct = |pointer: &str| -> BTreeSet<String> {
        let values = instances
            .iter()
            .map(|instance| instance.pointer(pointer).unwrap());
        values.map(|value| text(value).into()).collect()
    };
    assert_eq!(distinct("/Placement/AvailabilityZone").len(), 3);
    let targets = wait_for("all hosts are targets", || {
        Some(cloud.targets()).filter(|targets| targets.len() == 3)
    });
    assert_eq!(targets, distinct("/InstanceId"));
    for instance in &instances {
        assert!(cloud.roles_of(instance).contains("controlplane"));
    }
    delete_cluster(&namespace);
}

#[test]
fn a_dedicated_etcd_host_is_in_the_control_planes_group_and_is_no_target() {
    let namespace = TestNamespace::new("aws-dedicated");
    let variables = [
        "ETCD_PLACEMENT=dedicated",
        "QUORATE_MANAGER_CIDR=192.0.2.0/24",
    ];
    namespace.apply(&objects(&namespace, &variables));
    let cloud = Cloud::with_instances(&namespace, 1);
    cloud.assert_etcd_is_open_only_to("192.0.2.0/24");
    cloud.assert_bootstrap_data_is_secret();

    let [instance] = running_instances(&namespace).try_into().unwrap();
    // The provider has found the image by the Machine's Kubernetes version.
    assert_eq!(instance["ImageId"], "ami-00000000000001334");
    assert!(cloud.roles_of(&instance).contains("controlplane"));
    assert_eq!(cloud.targets(), BTreeSet::new());
    delete_cluster(&namespace);
}

#[test]
fn a_version_without_an_image_says_why() {
    let namespace = TestNamespace::new("aws-image");
    let mut objects = objects(&namespace, &[]);
    object_of(&mut objects, "QuorateControlPlane")["spec"]["version"] = json!("v1.34.3");
    namespace.apply(&objects);
    namespace.assert_passed_on("awsmachines", "found no AMIs");
    delete_cluster(&namespace);
}
