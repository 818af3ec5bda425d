import pytest

BOOKS = ["terraform", "aws", "k8s"]


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("terraform -chdir=infra destroy", "terraform.destroy"),
        ("sudo tofu apply -auto-approve=true", "terraform.apply"),
        ("terraform apply -destroy", "terraform.apply"),
        ("terraform state rm a.b", "terraform.state"),
        ("aws --profile prod s3 rm s3://b --recursive", "aws.s3.delete"),
        ("aws s3 rb s3://b", "aws.delete"),
        ("sh -c 'aws ec2 terminate-instances --instance-ids i-1'", "aws.delete"),
        ("kubectl --context prod delete namespace app", "k8s.delete"),
        ("kubectl delete -n app pvc data", "k8s.delete"),
        ("kubectl delete pods --all", "k8s.delete.all"),
        ("helm uninstall app", "k8s.helm.uninstall"),
        ("terraform plan -destroy", None),
        ("terraform apply saved.plan", None),
        ("terraform destroy --help", None),
        ("aws s3 rm s3://b/one.txt", None),
        ("aws s3 sync . s3://b --delete --dryrun", None),
        ("aws s3 cp delete-me.txt s3://b", None),
        ("aws ec2 describe-instances", None),
        ("kubectl delete pod web-1", None),
        ("kubectl delete ns app --dry-run=server", None),
        ("echo terraform destroy", None),
    ],
)
def test_shipped_rulebooks(world, command, rule):
    assert rule not in world.rules(command)
    assert world.rules(command, rulebooks=BOOKS) == [rule] * bool(rule)


@pytest.mark.parametrize("name", ["missing", "broken", "../../project/package"])
def test_an_unusable_rulebook_is_told_of_and_the_others_hold(world, name):
    world.put("../.burn/rulebooks/broken.json", "{")
    rulings = world.judge("terraform destroy", rulebooks=[name, "terraform"]).rulings
    assert [(each.rule, each.answer) for each in rulings] == [
        ("terraform.destroy", "deny"),
        ("rulebook.unreadable", "warn"),
    ]


def test_a_rulebook_as_people_write_it(world):
    text = """// Our database
    {Description: "db", rules: [{
        "id": "db.drop", "programs": [" DropDB "], "reason": "r", "way_forward": "w", "Answer": "Ask",  # for now
    },],}"""
    world.put("../.burn/rulebooks/db.json", text)
    (ruling,) = world.judge("dropdb x", rulebooks=["db"]).rulings
    assert (ruling.rule, ruling.answer) == ("db.drop", "ask")
