# The repositories that your Maven uses, and its local repository
network:
  registries:
    tool: maven
    # Maven asks each of its repositories in turn for a parent that none of them has.
    probe: |
      echo '<project><modelVersion>4.0.0</modelVersion><artifactId>probe</artifactId><parent>
        <groupId>invalid</groupId><artifactId>probe</artifactId><version>1</version>
        </parent></project>' >pom.xml
      mvn --batch-mode validate | grep -q 'Could not find artifact'
filesystem:
  cache: ~/.m2/repository
