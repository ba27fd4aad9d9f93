from .adc import ADC as ADC
from .batch import settle as settle
from .circuit import Circuit as Circuit
from .imperfections import Imperfections as Imperfections
from .linearity import Linearity as Linearity
from .transient import Run as Run
from .transient import Transient as Transient
from .transient import Waveform as Waveform
