<!-- Delta, without the libraries that Spark already ships. -->
<ivy-module version="2.0">
  <info organisation="sidmill" module="sidmill"/>
  <dependencies defaultconf="default->master">
    <dependency org="io.delta" name="delta-spark_4.1_2.13" rev="${version}" transitive="false"/>
    <dependency org="io.delta" name="delta-storage" rev="${version}" transitive="false"/>
  </dependencies>
</ivy-module>
