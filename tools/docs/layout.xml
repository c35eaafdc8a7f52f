<?xml version="1.0" encoding="UTF-8"?>
<!-- The tabs of the API reference. Its pages keep Doxygen's own layout. -->
<doxygenlayout version="1.0">
  <navindex>
    <tab type="mainpage" visible="no"/>
    <tab type="user" url="../docs/reference/api.html" title="Back to the manual"/>
    <tab type="filelist" title="Headers" intro="Include each one as &lt;spinwire/NAME.h&gt;."/>
    <tab type="classlist" title="Structs" intro="These are the public structs and unions."/>
    <tab type="globals" title="Index" intro="Each name leads to its description."/>
  </navindex>
</doxygenlayout>
