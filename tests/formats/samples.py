"""One network in every format, with the habits of that format's own tool.

The parents differ in size and no two rows are alike, so that any wrong order shows.
"""

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

STATES = {"Rain": ("dry", "wet"), "Soil": ("sand", "loam", "clay"), "Crop": ("poor", "good")}
RAIN, SOIL = np.array([0.7, 0.3]), np.array([0.2, 0.5, 0.3])
POOR = np.array([[0.9, 0.6, 0.8], [0.4, 0.1, 0.0]])
JOINT = np.einsum("r,s,rsc->rsc", RAIN, SOIL, np.stack([POOR, 1 - POOR], axis=-1))


def garden(states=STATES):
    rain, soil, crop = states
    network = DiscreteBayesianNetwork([(rain, crop), (soil, crop)])
    table = [POOR.ravel(), 1 - POOR.ravel()]
    network.add_cpds(
        TabularCPD(rain, 2, RAIN[:, None], state_names={rain: states[rain]}),
        TabularCPD(soil, 3, SOIL[:, None], state_names={soil: states[soil]}),
        TabularCPD(crop, 2, table, [rain, soil], [2, 3], state_names=states),
    )
    return network


def joint(model, order=None):
    """The product of all factors, with an axis for each variable."""
    operands = [x for scope, table in model.factors.tables() for x in (np.exp(table), list(scope))]
    axes = [model.domain.position(variable) for variable in order or model.variables]
    for axis, size in enumerate(model.domain.cardinalities):
        operands += [np.ones(size), [axis]]
    return np.einsum(*operands, axes)


def names(model):
    return {variable: tuple(model.states(variable)) for variable in model.variables}


BIF = """// A garden, with an unclosed " in a comment
network garden { property note = "variable } x;" ; }
variable Rain {
  property url = "http://example.org/rain" ;
  type discrete [ 2 ] { dry, wet };
}
variable Soil { type discrete[3] {sand, loam, clay}; property weight = None ; }
variable Crop { /* two
  lines */ type discrete [ 2 ] { poor, good };
}
probability ( Rain ) { table 0.7, 0.3; }
probability ( Soil ) { table .2 5e-1 0.3 ; }
probability ( Crop | Rain, Soil ) {
  (dry, sand) 0.9, 0.1;
  (wet, sand) 0.4, 0.6;
  default 0.6, 0.4;
  (wet, loam) 0.1, 0.9;
  (dry, clay) 0.8, 0.2;
  (wet, clay) 0.0, 1.0;
}"""

JAVABAYES = """network "A garden" { //3 variables
}
variable  "Rain" { //2 values
	type discrete[2] {  "dry"  "wet" };
	property "position = (21, 19)" ;
}
variable  "Soil" { type discrete[3] {  "sand"  "loam"  "clay" }; }
variable  "Crop" { type discrete[2] {  "poor"  "good" }; }
probability (  "Crop"  "Rain"  "Soil" ) { //3 variable(s) and 12 values
	table 0.9 0.6 0.8 0.4 0.1 0 0.1 0.4 0.2 0.6 0.9 1 ;
}
probability (  "Rain" ) { table
	0.7	// p(dry)
	0.3 ;	// p(wet)
}
probability (  "Soil" ) { table 0.2 0.5 0.3 ; }
"""

NET = """net
{
    node_size = (80 40);
    HR_Desc = "Each node is 100% made up; see \\"potential (Rain)\\" }";
}
node Rain
{
    % states = ("wet" "dry");
    states = ("dry" "wet");
}
discrete node Soil { label = ""; states = ("sand" "loam" "clay"); }
node Crop { states = (poor good ); }
potential (Rain) { data = ( 0.7 0.3 ); }
potential ( Soil | ) { data = ( 2 5 3 ); }
potential (Crop | Rain Soil)
{
    data
     = ((( 0.9 0.1 )	%  Rain=dry  Soil=sand
	( 0.6 0.4 )( 0.8 0.2 ))
	(( 0.4 0.6 )( 0.1 0.9 )( 0 1 )));	%  Rain=wet
    experience = ((3 4 5) (6 7 8));
}
"""

DSC = """belief network "garden"
service { name: "Gardener"; cost: fix = 4.00, observe = 1.00; }
node Rain {
  name: "Rain; in May";
  type : discrete [ 2 ] = { "dry", "wet" };
}
node Soil
{
	type: discrete[3] =
	{
		"sand",
		"loam",
		"clay"
	};
	position: (182, 103);
}
node Crop { type : discrete [ 2 ] = { "poor", "good" }; }
probability ( Rain ) { 0.7, 0.3; }
probability(Soil) { 0.2, 0.5, 0.3; }
probability ( Crop | Rain, Soil ) {
  (0, 0) : 0.9, 0.1;
  (1, 0) : 0.4, 0.6;
  default: 0.6, 0.4;
  (1, 1): 0.1, 0.9;
  (0, 2) : 0.8, 0.2;
  (1, 2) : 0, 1;
}
partitions { node Crop { level 0 parent Rain, level 1 state 0 } }
"""

DNE = """// ~->[DNET-1]->~
bnet Garden {
comment = "One; \\
	two }";
visual V1 { nodefont = font {shape= "Arial"; size= 9;}; NodeSet Node {BuiltIn = 1;}; };
define node Chance { kind = NATURE; discrete = TRUE; parents = (); };
node Rain (Chance) { states = (dry, wet); probs = (0.7, 0.3); };
node Soil {
	kind = NATURE;
	states = (sand, loam, clay);
	statetitles = ("Fine, light", , );
	probs = (0.2, 0.5, 0.3);
	belief = (0.1, 0.1, 0.8);
	};
node TITLE1 { kind = CONSTANT; discrete = FALSE; parents = (); title = "A garden"; };
node Crop (Chance) {
	states = (poor, good);
	inputs = (, Ground);
	parents = (Rain, Soil);
	probs =
		// poor  good       // Rain Soil
		(((0.9,  0.1), (0.6, 0.4), (0.8, 0.2)),
		((0.4,  0.6), (0.1, 0.9), (#1)));   // wet clay ;
	visual V1 { center = (17, 72); link 1 { path = ((1, 2), (3, 4)); }; };
	};
};
"""

XMLBIF = """<?xml version="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> <!ATTLIST VARIABLE TYPE (nature|decision) "nature"> ]>
<BIF VERSION="0.3" xmlns="http://example.org/XMLBIFv0_3">
<NETWORK>
<VARIABLE><NAME>Rain</NAME><OUTCOME>dry</OUTCOME><OUTCOME> wet </OUTCOME></VARIABLE>
<DEFINITION><FOR>Crop</FOR><GIVEN>Rain</GIVEN><GIVEN>Soil</GIVEN>
  <TABLE>0.9 0.1 0.6 0.4 0.8 0.2 <!-- wet -->
         0.4 0.6 0.1 0.9 0 1 </TABLE></DEFINITION>
<VARIABLE TYPE="nature"><NAME>Soil</NAME><PROPERTY>free text</PROPERTY>
  <OUTCOME>sand</OUTCOME><OUTCOME>loam</OUTCOME><OUTCOME>clay</OUTCOME></VARIABLE>
<VARIABLE><NAME>Crop</NAME><OUTCOME>poor</OUTCOME><OUTCOME>good</OUTCOME></VARIABLE>
<DEFINITION><FOR>Rain</FOR><TABLE>0.7 0.3</TABLE></DEFINITION>
<DEFINITION><FOR>Soil</FOR><TABLE>0.2 0.5 0.3</TABLE></DEFINITION>
</NETWORK>
</BIF>
"""

XDSL = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="Garden" numsamples="1000">
<nodes>
  <cpt id="Rain"><state id="dry" /><state id="wet" /><probabilities>0.7 0.3</probabilities></cpt>
  <cpt id="Soil" diagtype="target"><state id="sand" /><state id="loam" /><state id="clay" />
    <probabilities>0.2 0.5 0.3</probabilities><property id="note">made up</property></cpt>
  <cpt id="Crop"><state id="poor" /><state id="good" /><parents>Rain Soil</parents>
    <probabilities>0.9 0.1 0.6 0.4 0.8 0.2 0.4 0.6 0.1 0.9 0 1</probabilities></cpt>
</nodes>
<extensions><genie app="GeNIe 4.1"><node id="Rain"><name>Rain</name></node></genie></extensions>
</smile>
"""

UAI = """BAYES
3
2 3 2
3
1 0
1 1
3 0 1 2
2 0.7 0.3
3 0.2 0.5 0.3
12 0.9 0.1 0.6 0.4 0.8 0.2
   0.4 0.6 0.1 0.9 0 1
"""

LG = "MARKOV 3 2 3 2 1 3 0 1 2\n12\n" + " ".join(
    str(np.log(p)) if p else "-inf" for p in JOINT.flat
)

FG = """# Rain is 3, Soil is 5 and Crop is 9
3

1
3
2
2
0 0.7
1 0.3

1 5 3
3 2 0.3 0 0.2 1 0.5

3
5 9 3
3 2 2
11
0 0.9 1 0.6 2 0.8 3 0.1 4 0.4 5 0.2
6 0.4 7 0.1 9 0.6 10 0.9 11 1
"""

NETWORKS = {
    "garden.bif": BIF,
    "javabayes.bif": JAVABAYES,
    "garden.net": NET,
    "class.net": "class Garden" + NET.removeprefix("net").replace("}\nnode", "node", 1) + "}",
    "garden.dsc": DSC,
    "garden.dne": DNE,
    "garden.xmlbif": XMLBIF,
    "garden.xdsl": XDSL,
}
SAMPLES = NETWORKS | {"garden.uai": UAI, "garden.lg": LG, "garden.fg": FG}
