<!-- S3A, with the versions of the AWS libraries that Hadoop 3.4.2 was built against. -->
<ivy-module version="2.0">
  <info organisation="sidmill" module="sidmill"/>
  <dependencies defaultconf="default->master">
    <dependency org="org.apache.hadoop" name="hadoop-aws" rev="${version}" transitive="false"/>
    <dependency org="software.amazon.awssdk" name="bundle" rev="2.29.52" transitive="false"/>
    <dependency org="software.amazon.s3.analyticsaccelerator" name="analyticsaccelerator-s3" rev="1.2.1" transitive="false"/>
  </dependencies>
</ivy-module>
